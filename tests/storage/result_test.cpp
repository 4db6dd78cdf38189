// The files that we write.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "core/units.hpp"
#include "storage/file/output_path.hpp"
#include "storage/result/result_reader.hpp"
#include "storage/result/result_writer.hpp"
#include "storage/result/shard_writer.hpp"
#include "tests/storage/files.hpp"

namespace knn::io_test {
namespace {

namespace fs = std::filesystem;
using Rows = std::vector<int64_t>;

class Result : public InFolder {};
class NewShards : public InFolder {};

ResultHeader header_of(int64_t queries = 3, int64_t k = 2) {
    return {.question = {Metric::euclidean, k, false},
            .knn_mpi_version = "0.1.0",
            .train = {{"/data/train.0.h5:x", "/data/wejście.h5:x"}, {0, 4}, {4, 5}},
            .query = ShardTable{{"/data/query.h5:x"}, {0}, {queries}}};
}

/// Entry i of the whole result is row i, at distance i.
void write_lists(ResultWriter& writer, RowRange queries, int64_t k, int threads = 1) {
    std::vector<Neighbor> lists;
    for (int64_t i = queries.begin * k; i < queries.end * k; ++i)
        lists.push_back({static_cast<double>(i * i), i});
    writer.write(queries, lists, threads);
}

void write_result(const std::string& out, const ResultHeader& header = header_of(), bool overwrite = false,
                  const Strings& inputs = {}) {
    ResultWriter writer(out, header, overwrite, inputs);
    write_lists(writer, {0, header.queries()}, header.question.k);
    writer.commit();
}

Strings folder_content() {
    Strings names;
    for (const auto& entry : fs::directory_iterator(".")) names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
}

void expect_small_result(const std::string& path) {
    const ResultReader reader(path);
    const ResultHeader& header = reader.header();
    EXPECT_EQ(header.question.metric, Metric::euclidean);
    EXPECT_EQ(header.question.k, 2);
    EXPECT_FALSE(header.question.exclude_self);
    EXPECT_FALSE(header.read_options.allow_unwritten);
    EXPECT_EQ(header.knn_mpi_version, "0.1.0");
    EXPECT_EQ(header.train, header_of().train);
    EXPECT_EQ(header.query, header_of().query);
    EXPECT_EQ(reader.read_entries({0, 6}).neighbors, (Rows{0, 1, 2, 3, 4, 5}));
    EXPECT_EQ(reader.read_entries({1, 5}).distances, (Values{1, 2, 3, 4}));
}

TEST_F(Result, WhatIsWrittenIsRead) {
    write_result("out.h5");
    expect_small_result("out.h5");
    EXPECT_EQ(folder_content(), Strings{"out.h5"});
}

TEST_F(Result, FormatVersionOneStaysReadable) {
    expect_small_result(KNN_FIXTURES "/result_v1.h5");
}

/// Lists of two entries, none and one, with every option that format 2 can record beside them.
void write_ragged_result(const std::string& out) {
    ResultHeader header = header_of(3, 1);
    header.question.radius = 2.5;
    header.question.grouping = Grouping::other;
    header.goal = {.aim = Aim::pairs, .skip_invalid = true};
    header.groups = {{"/data/labels.npy"}, {"/data/query.h5:y"}, "digest"};
    ResultWriter writer(out, header, false, {});
    writer.write_numbers(0, Rows{0, 2, 2, 3}, 1);
    writer.add_lists(3);
    writer.write_entries(0, Rows{8, 1, 4}, Values{0, 2.5, 1}, 1);
    writer.commit({}, 1, {2, 1});
}

TEST_F(Result, FormatVersionTwoIsWrittenAndStaysReadable) {
    write_ragged_result("out.h5");
    for (const char* path : {"out.h5", KNN_FIXTURES "/result_v2.h5"}) {
        const ResultReader reader(path);
        const ResultHeader& header = reader.header();
        EXPECT_EQ(header.goal.aim, Aim::pairs);
        EXPECT_EQ(header.question.radius, 2.5);
        EXPECT_EQ(header.question.grouping, Grouping::other);
        EXPECT_EQ(header.groups, (GroupSources{{"/data/labels.npy"}, {"/data/query.h5:y"}, "digest"}));
        EXPECT_TRUE(header.goal.skip_invalid && header.read_options.missing_is_nan);
        EXPECT_EQ((Rows{header.skipped.rows, header.skipped.queries}), (Rows{2, 1}));
        EXPECT_EQ(reader.offsets({0, 3}), (Rows{0, 2, 2, 3}));
        EXPECT_EQ(reader.read_entries({0, 3}).neighbors, (Rows{8, 1, 4}));
        EXPECT_EQ(reader.read_entries({1, 3}).distances, (Values{2.5, 1}));
    }
}

TEST_F(Result, ASelfJoinHasNoQueryTable) {
    ResultHeader header = header_of();
    header.question = {Metric::manhattan, 1, true};
    header.read_options.allow_unwritten = true;
    header.query.reset();
    write_result("out.h5", header);
    const ResultReader reader("out.h5");
    EXPECT_TRUE(reader.header().question.exclude_self && reader.header().read_options.allow_unwritten);
    EXPECT_FALSE(reader.header().query);
    EXPECT_EQ(reader.read_entries({7, 9}).distances, (Values{49, 64}));
}

TEST_F(Result, MayBeEmpty) {
    write_result("out.h5", header_of(0));
    EXPECT_EQ(ResultReader("out.h5").header().queries(), 0);
}

TEST_F(Result, TheBytesDependOnNeitherOrderNorThreadsNorTime) {
    const ResultHeader header = header_of(5000, 70);
    write_result("a.h5", header);
    write_text("b.h5.partial", std::string(8 * mebibyte, 'x'));  // as a killed search leaves it
    ResultWriter writer("b.h5", header, false, {});
    write_lists(writer, {7, 5000}, 70, 3);
    write_lists(writer, {0, 7}, 70);
    writer.commit();
    EXPECT_TRUE(read_text("a.h5") == read_text("b.h5"));
    EXPECT_TRUE(values_of({"b.h5:distances"}) == counting(350000));

    EXPECT_EQ(read_text("a.h5")[8], 0) << "the superblock's version";
    edit("a.h5", [](hid_t file) {
        for (const char* name : {"/", "neighbors", "distances", "train", "train/files", "query/rows"}) {
            H5O_info_t info{};
#if H5_VERSION_GE(1, 12, 0)
            EXPECT_GE(H5Oget_info_by_name(file, name, &info, H5O_INFO_TIME, H5P_DEFAULT), 0);
#else
            EXPECT_GE(H5Oget_info_by_name2(file, name, &info, H5O_INFO_TIME, H5P_DEFAULT), 0);
#endif
            EXPECT_EQ(info.ctime + info.mtime, 0) << name;
        }
    });
}

TEST_F(Result, ItsSizeIsKnownBeforehand) {
    for (const int shards : {1, 3000}) {
        ResultHeader header = header_of(10000, 10);
        for (int i = 0; i < shards; ++i) {
            header.train.files.emplace_back(20 + i % 200, 'a');
            header.train.first_row.push_back(9);
            header.train.rows.push_back(0);
        }
        write_result("out.h5", header, true);
        const auto bytes = static_cast<int64_t>(fs::file_size("out.h5"));
        EXPECT_GE(result_file_bytes(header), bytes);
        EXPECT_LT(result_file_bytes(header), bytes + 20 * kibibyte + 200 * int64_t{shards});
    }
}

TEST_F(Result, AnExistingFileSurvivesAllButASuccessfulOverwrite) {
    write_text("out.h5", "precious");
    EXPECT_TRUE(fails([] { write_result("out.h5"); }, {"out.h5 exists", "--overwrite"}));
    {
        ResultWriter writer("out.h5", header_of(), true, {});
        write_lists(writer, {0, 2}, 2);
        EXPECT_TRUE(fails([&] { write_lists(writer, {2, 4}, 2); }, {"do not fit"}, ExitCode::failure));
        EXPECT_TRUE(fails([&] { writer.commit(); }, {"8 of 12"}, ExitCode::failure));
    }
    EXPECT_EQ(folder_content(), Strings{"out.h5"});
    fs::create_hard_link("out.h5", "out.h5.partial");
    EXPECT_TRUE(fails([] { write_result("out.h5", header_of(), true); }, {"out.h5.partial", "link"}));
    fs::remove("out.h5.partial");
    EXPECT_EQ(read_text("out.h5"), "precious");
    write_result("out.h5", header_of(), true);
    expect_small_result("out.h5");
}

TEST_F(Result, AFileThatAppearsMeanwhileIsKeptAndSoIsTheWork) {
    {
        ResultWriter writer("out.h5", header_of(), false, {});
        write_lists(writer, {0, 3}, 2);
        write_text("out.h5", "precious");
        EXPECT_TRUE(fails([&] { writer.commit(); }, {"out.h5.partial", "complete"}, ExitCode::failure));
    }
    EXPECT_EQ(read_text("out.h5"), "precious");
    expect_small_result("out.h5.partial");
}

TEST_F(Result, NoOutputIsEverAnInput) {
    save("source.h5");
    save("other.partial");
    save_virtual("v.h5", 8, {{"source.h5"}, {"other.partial", 4}});
    fs::create_symlink("source.h5", "soft.h5");
    fs::create_hard_link("v.h5", "hard.h5");
    const Strings inputs = catalogue_of({"v.h5"}).files();
    const Strings before = folder_content();
    for (const char* out : {"v.h5", "source.h5", "soft.h5", "hard.h5", "other"}) {
        EXPECT_TRUE(fails([&] { write_result(out, header_of(), true, inputs); }, {"is an input"})) << out;
    }
    EXPECT_TRUE(fails([&] { check_report_path("soft.h5", "out.h5", inputs); }, {"is an input"}));
    check_output_path("out.h5", false, inputs);
    check_report_path("report.json", "out.h5", inputs);
    EXPECT_EQ(folder_content(), before);
}

TEST_F(Result, TheReportIsNotTheResult) {
    fs::create_symlink("out.h5", "dangling");
    for (const char* report : {"out.h5", "./out.h5.partial", "dangling"}) {
        EXPECT_TRUE(fails([&] { check_report_path(report, "out.h5", {}); }, {"replace the result"}))
            << report;
    }
    EXPECT_TRUE(fails([] { check_report_path("absent/r.json", "out.h5", {}); }, {"no folder absent"}));
}

TEST_F(Result, TheFolderMustExistAndBeWritable) {
    fs::create_directory("closed");
    fs::permissions(".", fs::perms::group_exec | fs::perms::others_exec, fs::perm_options::add);
    fs::permissions("closed", fs::perms::owner_read | fs::perms::owner_exec | fs::perms::others_exec);
    EXPECT_TRUE(fails([] { write_result("absent/out.h5"); }, {"no folder absent"}));
    EXPECT_TRUE(fails([] { write_result("closed", header_of(), true); }, {"is a folder"}));

    // Root may write anywhere, so a child process gives that up.
    const pid_t child = ::fork();
    if (child == 0) {
        constexpr uid_t nobody = 65534;
        if (::getuid() == 0 && ::setuid(nobody) != 0) ::_exit(2);
        ::_exit(fails([] { check_output_path("closed/out.h5", false, {}); }, {"closed is unwritable"}) ? 0
                                                                                                       : 1);
    }
    int status = 0;
    ASSERT_EQ(::waitpid(child, &status, 0), child);
    if (WEXITSTATUS(status) == 2) GTEST_SKIP() << "there is no user but root";
    EXPECT_EQ(status, 0);
}

TEST_F(Result, LackOfSpaceIsFoundBeforeTheSearch) {
    const auto start = [](int64_t queries, int64_t k) {
        return [=] { const ResultWriter writer("out.h5", header_of(queries, k), false, {}); };
    };
    EXPECT_TRUE(fails(start(int64_t{1} << 50, 1 << 20), {"disk space"}, ExitCode::failure));

    rlimit before{};
    ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &before), 0);
    const rlimit small{gibibyte, before.rlim_max};
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &small), 0);
    EXPECT_TRUE(fails(start(1 << 20, 100), {"ulimit -f"}, ExitCode::failure));
    ::setrlimit(RLIMIT_FSIZE, &before);

    file_system().allocate_errno = EDQUOT;
    EXPECT_TRUE(fails(start(3, 2), {"quota"}, ExitCode::failure));
    EXPECT_EQ(folder_content(), Strings{});
    file_system().allocate_errno = EOPNOTSUPP;
    write_result("out.h5");
    expect_small_result("out.h5");
}

TEST_F(Result, ASecondSearchIsRefusedAndHarmsNothing) {
    ResultWriter first("out.h5", header_of(), false, {});
    write_lists(first, {0, 3}, 2);
    EXPECT_TRUE(fails([] { write_result("out.h5", header_of(9), true); }, {"Another search", "out.h5"}));
    first.commit();
    expect_small_result("out.h5");
}

TEST_F(Result, ListsThatAnotherProgramChangedAreNoResult) {
    ResultWriter writer("out.h5", header_of(), false, {});
    write_lists(writer, {0, 3}, 2);
    std::fstream("out.h5.partial").seekp(writer.flush().starts[1] + 47).put('\0');
    EXPECT_TRUE(fails([&] { writer.commit(); }, {"does not hold the lists"}, ExitCode::failure));
    EXPECT_FALSE(fs::exists("out.h5"));
}

TEST_F(Result, OtherFilesAndFormatsAreRefused) {
    const auto open = [](const char* path) { return [=] { const ResultReader reader(path); }; };
    save("shard.h5");
    write_text("notes", "just some words");
    for (const char* path : {"future.h5", "other_k.h5", "cut.h5", "extended.h5"}) write_result(path);
    set_attribute("future.h5", "/", "format_version", 3);
    set_attribute("other_k.h5", "/", "k", 3);
    fs::resize_file("cut.h5", fs::file_size("cut.h5") - 8);
    EXPECT_TRUE(fails(open("shard.h5"), {"not a result"}));
    EXPECT_TRUE(fails(open("notes"), {"not a result"}));
    EXPECT_TRUE(fails(open("future.h5"), {"format_version 3"}));
    EXPECT_TRUE(fails(open("other_k.h5"), {"neighbors"}));
    EXPECT_TRUE(fails(open("cut.h5"), {"truncated"}));
    save("extended.h5", {.name = "unknown"});
    expect_small_result("extended.h5");
}

TEST_F(Result, ItsTableLeadsBackToTheInputs) {
    save("10.h5");
    save("2.h5", {.first = 12});
    write_text("list", "10.h5\n2.h5\n");
    const ShardTable table = shard_table(catalogue_of({"@list"}));
    EXPECT_EQ(table.first_row, (Rows{0, 4}));
    EXPECT_EQ(read_values(ShardSource(catalogue_of({table.files[1]})), {0, 4}).front(), 12);
    EXPECT_EQ(table.rows, (Rows{4, 4}));
}

TEST_F(NewShards, EveryTypeComesBackWithAndWithoutGzip) {
    using enum ElementType;
    for (const ElementType type : {uint8, int8, uint16, int16, float16, float32, float64}) {
        for (const int level : {0, 1}) {
            std::vector<std::byte> bytes(element_bytes(type) * 300 * 500);
            for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(i % 251);
            const RowsView rows{bytes.data(), 300, 500, type};
            ShardWriter writer({"a.h5", "group/x", 300, 500, type, level, true});
            for (int part = 0; part < 7; ++part) writer.append(rows.slice(even_part({0, 300}, 7, part)));
            writer.commit();

            const ShardSource source(catalogue_of({"a.h5:group/x"}));
            ASSERT_EQ(source.type(), type);
            EXPECT_EQ(source.catalogue().shards()[0].compression, level == 0 ? "none" : "shuffle+gzip");
            std::vector<std::byte> found(bytes.size());
            source.read({0, 300}, found.data(), 2);
            EXPECT_TRUE(found == bytes) << element_name(type);
        }
    }
}

TEST_F(NewShards, AppearOnlyWhenWhole) {
    EXPECT_TRUE(fails([] { ShardWriter({"a.h5", "x", 2, 3}).commit(); }, {"0 of 2"}, ExitCode::failure));
    EXPECT_TRUE(fails([] { ShardWriter({"a.h5", "", 2, 3}).commit(); }, {"Choose another name"}));
    EXPECT_EQ(folder_content(), Strings{});
    ShardWriter({.path = "a.h5", .dataset = "x", .columns = 3, .gzip_level = 4}).commit();
    EXPECT_EQ(catalogue_of({"a.h5"}).rows(), 0);
    EXPECT_TRUE(fails([] { ShardWriter({"a.h5", "x", 0, 3}).commit(); }, {"--overwrite"}));
}

}  // namespace
}  // namespace knn::io_test
