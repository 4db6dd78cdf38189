// From arguments to a catalogue.

#include "storage/input/listing.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include "core/encoding.hpp"
#include "storage/file/natural_order.hpp"
#include "storage/input/numbering.hpp"
#include "tests/storage/files.hpp"

namespace knn::io_test {
namespace {

namespace fs = std::filesystem;

class Listing : public InFolder {};
class Assembly : public InFolder {};

/// Relative to the working folder.
Strings listed(const Strings& arguments, Side side = Side::train) {
    Strings entries;
    for (const ShardName& name : list_shards(arguments, side)) {
        EXPECT_TRUE(name.path.starts_with(fs::current_path().string()));
        entries.push_back(name.text().substr(fs::current_path().string().size() + 1));
    }
    return entries;
}

TEST(NaturalOrder, IsStrictAndComparesNumbers) {
    const Strings names{"",
                        "1",
                        "a",
                        "a.2",
                        "a.10",
                        "a01",
                        "a1",
                        "a1b",
                        "a01c",
                        "a2",
                        "a2b9",
                        "a2b10",
                        "a10",
                        "a99999999999999999999",
                        "a100000000000000000000",
                        "ab",
                        "\xc5\x9b"};
    for (size_t i = 0; i < names.size(); ++i) {
        for (size_t j = 0; j < names.size(); ++j) {
            EXPECT_EQ(natural_less(names[i], names[j]), i < j) << names[i] << " and " << names[j];
        }
    }
}

TEST_F(Listing, GlobsExpandInNaturalOrderAndArgumentsKeepTheirs) {
    for (const char* name : {"p.10.h5", "p.2.h5", "p.1.h5", "z.h5", ".p.3.h5"}) save(name);
    EXPECT_EQ(listed({"z.h5", "*p.*.h5:/x"}), (Strings{"z.h5:x", "p.1.h5:x", "p.2.h5:x", "p.10.h5:x"}));
}

TEST_F(Listing, AShellsOrderIsRefusedAndAListForcesIt) {
    for (const char* name : {"p10.h5", "p2.h5", "other.h5"}) save(name);
    EXPECT_TRUE(is_refused({"p10.h5", "p2.h5"}, {"p10.h5", "p2.h5", "Quote", "@LIST"}));
    EXPECT_TRUE(is_refused({"p10.h5", "other.h5", "p2.h5"}, {"natural order"}));
    EXPECT_EQ(listed({"p2.h5", "p10.h5"}).size(), 2U);
    write_text("list", "p10.h5\np2.h5");
    EXPECT_EQ(listed({"@list"}), (Strings{"p10.h5:x", "p2.h5:x"}));
}

TEST_F(Listing, OnlyWhatAShellCouldHaveSortedMustBeInOrder) {
    for (const char* name : {"a1.h5", "b10.h5", "b2.h5"}) save(name);
    EXPECT_EQ(listed({"a*.h5:Type1/x", "a*.h5:Type0/x"}), (Strings{"a1.h5:Type1/x", "a1.h5:Type0/x"}));
    EXPECT_EQ(listed({"a1.h5:x1", "a1.h5:x0"}), (Strings{"a1.h5:x1", "a1.h5:x0"}));
    EXPECT_EQ(listed({"b2*", "b1*"}), (Strings{"b2.h5:x", "b10.h5:x"}));
    EXPECT_TRUE(is_refused({"b10.h5:x", "b2.h5:x"}, {"natural order"}));
}

/// What is said of the files that a pattern gives for each number.
std::string absent_among(const std::vector<std::pair<std::string, std::vector<int>>>& families) {
    std::vector<NumberedFile> files;
    for (const auto& [pattern, numbers] : families) {
        for (const int number : numbers) files.push_back({fmt::format(fmt::runtime(pattern), number)});
    }
    return find_absent_file(files, [](const std::string&) { return false; });
}

TEST(Numbering, AnEvidentGapIsNamed) {
    const std::vector<std::tuple<std::string, std::vector<int>, std::string>> cases{
        {"/run7/p.{}.h5", {0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 11}, "/run7/p.7.h5"},
        {"/p.{}", {0, 2}, "/p.1"},
        {"/p{:03}.npy", {1, 2, 4}, "/p003.npy"},
        {"/p{:02}.npy", {8, 9, 11}, "/p10.npy"},
        {"/rank{}/x.h5", {0, 1, 3}, "/rank2/x.h5"},
        {"/rank{0}/x{0}.h5", {0, 1, 3}, "/rank2/"},
        {"/from_{}.fbin", {0, 5000, 15000}, "/from_10000.fbin"},
        {"/to_{}.fbin", {5000, 10000, 15000, 25000, 26345}, "/to_20000.fbin"},
        {"/p.{}.h5", {0, 1, 2, 3, 90, 91}, "/p.4.h5"},
        {"/x-{:05}-of-00003.h5", {0, 1}, "/x-00002-of-00003.h5"},
        {"/x-{:05}-of-00003.h5", {2, 3}, "/x-00001-of-00003.h5"},
        {"/x_{}of3.h5", {1, 2}, "/x_0of3.h5 or /x_3of3.h5"},
        {"/x-{}-of-12.h5", {0}, "one of 12 files"}};
    for (const auto& [pattern, numbers, absent] : cases) {
        const std::string said = absent_among({{pattern, numbers}});
        EXPECT_NE(said.find(absent), std::string::npos) << pattern << ": " << said;
    }
    EXPECT_NE(absent_among({{"/a0/p{}", {0, 1, 2}}, {"/a1/p{}", {0, 2, 3}}}).find("/a1/p1"),
              std::string::npos);
    EXPECT_NE(absent_among({{"/a0/p{}", {0, 1, 2}}, {"/a1/p{}", {1, 2}}}).find("/a1/p0"), std::string::npos);
}

TEST(Numbering, OtherNumbersHaveNoGap) {
    const std::vector<std::pair<std::string, std::vector<int>>> cases{
        {"/p.{}.h5", {7}},
        {"/p.{}.h5", {8, 9, 10}},
        {"/p.{}.h5", {1, 2, 10}},
        {"/p.{}.h5", {2, 10}},
        {"/y{}.h5", {1990, 2000, 2003}},
        {"/y{}.h5", {1990, 1991, 1992, 1993, 1995}},
        {"/y{}.h5", {1980, 1990, 2000, 2020}},
        {"/{}.nc", {20200130, 20200131, 20200201}},
        {"/t{:04}.nc", {0, 30, 100, 130, 200}},
        {"/step{}.h5", {0, 10, 20, 30}},
        {"/to_{}.npy", {1000, 2000, 2500}},
        {"/to_{}.npy", {100, 200, 300, 350}},
        {"/size{}.npy", {1, 2, 4, 8, 16}},
        {"/tmp{}of5/x.h5", {0}},
        {"/tmp{}of5uo.h5", {0}},
        {"/x-{:05}-of-00003.h5", {0, 1, 2}},
        {"/x-{:05}-of-00003.h5", {1, 2, 3}}};
    for (const auto& family : cases)
        EXPECT_EQ(absent_among({family}), "") << family.first << family.second.back();
    // One numbering may be spread over folders, and a later number may count something else.
    EXPECT_EQ(absent_among({{"/a/p{}", {0, 1, 3}}, {"/b/p{}", {2, 4}}}), "");
    EXPECT_EQ(absent_among({{"/a/p{}-of-3", {0, 2}}, {"/b/p{}-of-3", {1}}}), "");
    EXPECT_EQ(absent_among({{"/p0_rows{}", {11}}, {"/p1_rows{}", {12}}, {"/p2_rows{}", {14}}}), "");
}

TEST_F(Listing, AGapIsRefusedHoweverTheShardsAreNamedUnlessTheyAreListed) {
    fs::create_directory("d");
    for (const char* name : {"d/p0.h5", "d/p1.h5", "d/p3.h5", "extra.h5"}) save(name);
    write_text("extra", "extra.h5");
    for (const Strings& sources :
         {Strings{"d"}, {"d/p*.h5"}, {"d/p0.h5", "d/p1.h5", "d/p3.h5"}, {"d", "@extra"}})
        EXPECT_TRUE(is_refused(sources, {"d/p2.h5", "@LIST"}, {.allow_unwritten = true})) << sources.front();
    write_text("meant", "d/p*.h5");
    EXPECT_EQ(catalogue_of({"@meant"}).rows(), 12);
}

TEST_F(Listing, ANumberedFolderWithoutItsFileIsAGap) {
    for (const char* folder : {"r0", "r1", "r2"}) fs::create_directory(folder);
    for (const char* name : {"r0/x.h5", "r1/x.h5"}) save(name);
    EXPECT_TRUE(is_refused({"r*/x.h5"}, {"r2/x.h5"}));
    save("r2/x.h5");
    EXPECT_EQ(catalogue_of({"r*/x.h5"}).rows(), 12);
}

TEST_F(Listing, AShardThatIsNotReadyIsNotSkipped) {
    fs::create_directory("d");
    for (const char* name : {"d/p0.h5", "d/p1.h5"}) save(name);
    write_text("d/p1.h5.md5", "0");
    EXPECT_EQ(listed({"d"}).size(), 2U);
    for (const char* name : {"d/p2.h5.gz", "d/p2.h5.partial"}) {
        write_text(name, "0");
        EXPECT_TRUE(is_refused({"d"}, {name, "named like the shards"}));
        EXPECT_TRUE(is_refused({"d/p?.h5", name}, {name}));
        fs::remove(name);
    }
}

TEST_F(Listing, AListsPathsAreRelativeToIt) {
    fs::create_directory("set [1]");
    for (const char* name : {"set [1]/a 1.h5", "set [1]/b1.h5", "set [1]/b2.h5", "c.h5"}) save(name);
    write_text("set [1]/list",
               "\xEF\xBB\xBF"
               "a 1.h5:y \r\n\r\n b*.h5\n../c.h5\n");
    EXPECT_EQ(listed({"@set [1]/list:z"}),
              (Strings{"set [1]/a 1.h5:y", "set [1]/b1.h5:z", "set [1]/b2.h5:z", "c.h5:z"}));
    EXPECT_EQ(list_files(Strings{"c.h5", "@set [1]/list:z"}), Strings{"set [1]/list"});
}

TEST_F(Listing, BadListsAreNamed) {
    save("a.h5");
    write_text("empty", "\n");
    write_text("wrong", "a.h5\ngone.h5\n");
    write_text("nested", "@nested\n");
    EXPECT_TRUE(is_refused({"@absent"}, {"absent", "No such file"}));
    EXPECT_TRUE(is_refused({"@empty"}, {"is empty"}));
    EXPECT_TRUE(is_refused({"@wrong"}, {"wrong", "gone.h5"}));
    EXPECT_TRUE(is_refused({"@nested"}, {"another list"}));
    EXPECT_TRUE(is_refused({"@a.h5"}, {"not a list"}));
}

TEST_F(Listing, AnExistingFileIsAPathWhateverItsName) {
    for (const char* name : {"12:30.h5", "a[1].h5", "a1.h5", "@b.h5", "dane wejściowe"}) save(name);
    EXPECT_EQ(listed({"12:30.h5", "a[1].h5", "@b.h5", "./dane wejściowe"}),
              (Strings{"12:30.h5:x", "a[1].h5:x", "@b.h5:x", "dane wejściowe:x"}));
    EXPECT_EQ(listed({"12:30.h5:g/y", "a[1].h5:y"}), (Strings{"12:30.h5:g/y", "a[1].h5:y"}));
}

TEST_F(Listing, DotsAfterALinkLeadWhereTheSystemLeads) {
    fs::create_directories("real/deep");
    fs::create_directory_symlink("real/deep", "link");
    save("real/a.h5");
    EXPECT_EQ(listed({"link/../a.h5"}), Strings{"real/a.h5:x"});
}

TEST_F(Listing, StoredNamesComeBack) {
    save("12:30.h5", {.name = "a:b"});
    const std::vector<ShardName> names = list_shards(Strings{"12:30.h5"}, Side::train);
    EXPECT_EQ(parse_stored_names(Strings{names[0].text()}), names);
    EXPECT_EQ(parse_stored_names(Strings{"/gone/a:b.h5:x"}), (std::vector<ShardName>{{"/gone/a:b.h5", "x"}}));
}

TEST_F(Listing, WhatIsNoShardIsNamed) {
    fs::create_directory("folder");
    write_text("notes.h5", "just some words");
    write_text("nothing.h5", "");
    ASSERT_EQ(::mkfifo("pipe", 0600), 0);
    EXPECT_TRUE(is_refused({"absent*.h5"}, {"No file matches absent*.h5"}));
    EXPECT_TRUE(is_refused({"absent.h5:x"}, {"absent.h5", "No such file"}));
    EXPECT_TRUE(is_refused({""}, {"no path"}));
    EXPECT_TRUE(is_refused({"folder"}, {"no shards"}));
    EXPECT_TRUE(is_refused({"notes.h5"}, {"notes.h5", "not an HDF5 file"}));
    EXPECT_TRUE(is_refused({"nothing.h5"}, {"nothing.h5", "truncated"}));
    EXPECT_TRUE(is_refused({"pipe"}, {"not a regular file"}));
}

TEST_F(Listing, TheDefaultDatasetIsTheOnlyCandidateOrTheSidesOwn) {
    save("one.h5", {.name = "labels", .shape = {4}});
    save("one.h5", {.name = "names", .type = H5T_C_S1, .written_rows = 0});
    EXPECT_TRUE(is_refused({"one.h5"}, {"no 2-D numeric dataset"}));
    save("one.h5", {.name = "deep/points"});
    EXPECT_EQ(listed({"one.h5"}), Strings{"one.h5:deep/points"});

    for (const char* name : {"train", "test", "neighbors"}) save("ann.h5", {.name = name});
    EXPECT_EQ(listed({"ann.h5"}), Strings{"ann.h5:train"});
    EXPECT_EQ(listed({"ann.h5"}, Side::query), Strings{"ann.h5:test"});
}

TEST_F(Listing, NoDefaultIsChosenInPlaceOfWhatCannotBeSearched) {
    const auto link = [](const char* path, const char* target, const char* object, const char* name) {
        edit(path,
             [&](hid_t file) { H5Lcreate_external(target, object, file, name, H5P_DEFAULT, H5P_DEFAULT); });
    };
    save("a.h5", {.name = "test"});
    link("a.h5", "gone.h5", "x", "points");
    EXPECT_TRUE(is_refused({"a.h5"}, {"points", "link", "test (4 x 3"}));
    EXPECT_TRUE(fails([] { list_label_shards(Strings{"a.h5"}); }, {"points", "link"}));
    EXPECT_EQ(listed({"a.h5"}, Side::query), Strings{"a.h5:test"});

    save("images.h5", {.name = "train", .shape = {4, 2, 2}});
    save("images.h5", {.name = "one_hot"});
    EXPECT_TRUE(is_refused({"images.h5"}, {"train is not 2-D", "one_hot"}));

    save("outer.h5");
    link("outer.h5", "images.h5", "/", "more");
    EXPECT_TRUE(is_refused({"outer.h5"}, {"several datasets", "more/one_hot"}));
}

TEST_F(Listing, TheDefaultDatasetIsChosenOnce) {
    save("1.h5");
    save("2.h5", {.name = "y"});
    EXPECT_TRUE(is_refused({"1.h5", "2.h5"}, {"2.h5 has no dataset x", "y (4 x 3, float32)"}));
}

TEST_F(Listing, AmbiguityAndTyposListTheCandidates) {
    save("a.h5");
    save("a.h5", {.name = "group/embedding", .shape = {9, 2}});
    save("a.h5", {.name = "cube", .shape = {2, 2, 2}});
    save("a.h5", {.name = "names", .type = H5T_C_S1, .written_rows = 0});
    EXPECT_THROW(listed({"a.h5"}), AmbiguousDataset);
    EXPECT_EQ(list_candidates("a.h5").size(), 2U);
    for (const char* source :
         {"a.h5", "a.h5:typo", "a.h5:group", "a.h5:typo/x", "a.h5:group/typo", "a.h5:x/y"}) {
        EXPECT_TRUE(is_refused({source}, {"group/embedding (9 x 2", "x (4 x 3"})) << source;
    }
    EXPECT_TRUE(is_refused({"a.h5:cube"}, {"3-D"}));
    EXPECT_TRUE(is_refused({"a.h5:names"}, {"not numeric"}));
}

TEST_F(Assembly, ShardsMayBeUnevenOrEmpty) {
    save("0.h5", {.shape = {0, 0}, .type = H5T_NATIVE_DOUBLE});
    save("1.h5", {.shape = {5, 3}});
    save("2.h5", {.shape = {0, 3}});
    save("3.h5", {.shape = {1, 3}, .first = 15});
    const ShardSource source(catalogue_of({"*.h5"}));
    EXPECT_EQ(source.type(), ElementType::float32);
    EXPECT_EQ(read_values(source, {0, 6}), counting(18));
    EXPECT_TRUE(source.locate(4).starts_with("row 4 of /") && source.locate(4).ends_with("/1.h5:x"));
    EXPECT_TRUE(source.locate(5).starts_with("row 0 of /"));
    EXPECT_TRUE(source.locate(5).ends_with("/3.h5:x (row 5 of all the shards)"));
    write_text("list", "0.h5\n2.h5");
    EXPECT_EQ(catalogue_of({"@list"}).columns(), 3);
}

TEST_F(Assembly, AShardWithoutTheGroupIsEmptyOnlyInASnapshot) {
    save("0.h5", {.name = "stars/position"});
    save("1.h5", {.name = "gas/position"});
    save("2.h5", {.name = "gas/mass"});
    EXPECT_TRUE(is_refused({"[01].h5:gas/position"}, {"0.h5 lacks the whole group", "--allow-unwritten"}));
    EXPECT_EQ(catalogue_of({"[01].h5:gas/position"}, {.allow_unwritten = true}).rows(), 4);
    save("0.h5", {.name = "Header/unused"});
    set_attribute("0.h5", "Header", "NumFiles", 2);
    save("1.h5", {.name = "Header/unused"});
    set_attribute("1.h5", "Header", "NumFiles", 2);
    EXPECT_EQ(catalogue_of({"[01].h5:gas/position"}).rows(), 4);
    EXPECT_TRUE(is_refused({"*.h5:gas/position"}, {"2.h5 has no dataset gas/position"}));
    EXPECT_TRUE(is_refused({"*.h5:dust/position"}, {"no dataset dust/position", "stars/position"}));
}

TEST_F(Assembly, WidthsAreChecked) {
    save("a.h5");
    save("wide.h5", {.shape = {2, 37}});
    save("none.h5", {.shape = {2, 0}});
    save("void.h5", {.shape = {0, 0}});
    save("most.h5", {.shape = {0, max_columns}});
    save("more.h5", {.shape = {0, max_columns + 1}});
    save("long.h5", {.shape = {hsize_t{1} << 59U, 3}, .chunk = {1000, 3}, .written_rows = 0});
    EXPECT_TRUE(is_refused({"a.h5", "wide.h5"}, {"wide.h5:x has 37 columns", "a.h5:x has 3"}));
    EXPECT_TRUE(is_refused({"none.h5"}, {"zero columns"}));
    EXPECT_TRUE(is_refused({"void.h5"}, {"zero columns"}));
    EXPECT_EQ(catalogue_of({"most.h5"}).columns(), max_columns);
    EXPECT_TRUE(is_refused({"more.h5"}, {"1048577", "1048576"}));
    EXPECT_TRUE(is_refused({"long.h5"}, {"more than can be addressed"}, {.allow_unwritten = true}));
}

TEST_F(Assembly, ADatasetReachedTwiceIsRefused) {
    save("a.h5");
    save("a.h5", {.name = "y"});
    edit("a.h5", [](hid_t file) { H5Lcreate_soft("x", file, "alias", H5P_DEFAULT, H5P_DEFAULT); });
    edit("outer.h5",
         [](hid_t file) { H5Lcreate_external("a.h5", "x", file, "x", H5P_DEFAULT, H5P_DEFAULT); });
    fs::create_symlink("a.h5", "soft.h5");
    fs::create_hard_link("a.h5", "hard.h5");
    fs::copy_file("a.h5", "copy.h5");
    for (const char* again : {"a.h5:x", "a*.h5:x", "a.h5:alias", "soft.h5:x", "hard.h5:x", "outer.h5:x"}) {
        EXPECT_TRUE(is_refused({"a.h5:x", again}, {"twice"})) << again;
    }
    EXPECT_EQ(catalogue_of({"a.h5:x", "a.h5:y", "copy.h5:x"}).rows(), 12);
}

TEST_F(Assembly, RanksCanShareTheProbing) {
    save("0.h5", {.user_block = 512});
    save("1.h5",
         {.chunk = {2, 2}, .creation = [](hid_t list) { H5Pset_deflate(list, 1); }, .written_rows = 2});
    set_attribute("0.h5", "x", "_FillValue", -1);
    save_virtual("2.h5", 4, {{"0.h5"}});
    write_text("a.csv", "x,y\n1.5,2.5\n");
    const std::vector<ShardName> names =
        list_shards(Strings{"[01].h5", "2.h5:v", "2.h5:no/x", "a.csv"}, Side::train);
    EXPECT_EQ(decode<std::vector<ShardName>>(encode(names)), names);

    std::vector<Shard> shards{probe_shard(names[0], {})};
    for (const ShardName& name : names) shards.push_back(probe_shard(name, {.allow_unwritten = true}));
    std::string gathered = encode(shards);
    EXPECT_EQ(decode<std::vector<Shard>>(gathered), shards);
    gathered.pop_back();
    EXPECT_TRUE(fails([&] { decode<std::vector<Shard>>(gathered); }, {"damaged"}, ExitCode::failure));
}

}  // namespace
}  // namespace knn::io_test
