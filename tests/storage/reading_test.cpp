// Every type, layout and filter gives the stored values.

#include <sys/resource.h>

#include <array>
#include <random>
#include <thread>

#include "core/units.hpp"
#include "storage/input/hdf5/readers.hpp"
#include "storage/input/label_source.hpp"
#include "tests/storage/files.hpp"

namespace knn::io_test {
namespace {

namespace fs = std::filesystem;

enum class ReadMethod { raw, inflate, library };

ReadMethod method_of(const ShardSource& source) {
    const StoredArray& array = source.catalogue().shards()[0].arrays[0];
    if (array.raw) return ReadMethod::raw;
    return decode<hdf5::Chunking>(array.payload).is_ours_to_decode ? ReadMethod::inflate
                                                                   : ReadMethod::library;
}

class Reading : public InFolder {};

/// Reads it whole, in order in small steps, and at random, on one thread and on several.
void expect_counting(const ShardSource& source, double first = 0) {
    const auto check = [&](RowRange rows, int threads) {
        const auto start = first + static_cast<double>(rows.begin * source.columns());
        EXPECT_TRUE(read_values(source, rows, threads) == counting(rows.size() * source.columns(), start))
            << "rows " << rows.begin << " to " << rows.end << " on " << threads << " threads";
    };
    check({0, source.rows()}, 3);
    for (int part = 0; part < 11; ++part) check(even_part({0, source.rows()}, 11, part), 1);
    std::mt19937 random(1);
    for (int trial = 0; trial < 6; ++trial) {
        const auto begin = static_cast<int64_t>(random() % source.rows());
        check({begin, begin + static_cast<int64_t>(random() % (source.rows() - begin + 1))},
              1 + trial % 2 * 2);
    }
}

hid_t short_float(size_t exponent_bits, H5T_order_t order) {
    const hid_t type = H5Tcopy(H5T_IEEE_F32LE);
    H5Tset_fields(type, 15, 15 - exponent_bits, exponent_bits, 0, 15 - exponent_bits);
    H5Tset_size(type, 2);
    H5Tset_ebias(type, (1U << (exponent_bits - 1)) - 1);
    H5Tset_order(type, order);
    return type;
}

int64_t open_files() {
    return std::distance(fs::directory_iterator("/proc/self/fd"), fs::directory_iterator());
}

TEST_F(Reading, EveryNumericTypeInEitherByteOrder) {
    using enum ElementType;
    const std::vector<std::tuple<hid_t, std::string, ElementType, double>> cases{
        {H5T_STD_U8LE, "uint8", uint8, 200},
        {H5T_STD_I8BE, "int8", int8, -20},
        {H5T_STD_U16LE, "uint16", uint16, 60000},
        {H5T_STD_I16BE, "int16, big-endian", int16, -300},
        {H5T_STD_I32LE, "int32", float64, -2e9},
        {H5T_STD_U32BE, "uint32, big-endian", float64, 4e9},
        {H5T_STD_I64LE, "int64", float64, -9e15},
        {H5T_STD_U64BE, "uint64, big-endian", float64, 9e15},
        {short_float(5, H5T_ORDER_LE), "float16", float16, -10.25},
        {short_float(5, H5T_ORDER_BE), "float16, big-endian", float16, -10.25},
        {short_float(8, H5T_ORDER_LE), "bfloat16", float32, -10.5},
        {H5T_IEEE_F32LE, "float32", float32, 0.5},
        {H5T_IEEE_F32BE, "float32, big-endian", float32, 0.5},
        {H5T_IEEE_F64LE, "float64", float64, 1 + 0x1p-40},
        {H5T_IEEE_F64BE, "float64, big-endian", float64, 1 + 0x1p-40},
        {H5T_NATIVE_LDOUBLE, "float128", float64, 1 + 0x1p-40}};
    for (const auto& [stored, name, travels, first] : cases) {
        SCOPED_TRACE(name);
        save(name, {.name = "plain", .shape = {13, 3}, .first = first, .type = stored});
        save(name, {"packed", {13, 3}, first, stored, {5, 2}, gzip});
        for (const char* dataset : {":plain", ":packed"}) {
            const ShardSource source(catalogue_of({name + dataset}));
            EXPECT_EQ(source.type(), travels);
            EXPECT_EQ(source.catalogue().shards()[0].stored_type, name);
            expect_counting(source, first);
        }
    }
}

TEST_F(Reading, BooleansAreZeroAndOne) {
    const hid_t boolean = H5Tenum_create(H5T_NATIVE_INT8);
    const std::array<int8_t, 4> bits{0, 1, 1, 0};
    H5Tenum_insert(boolean, "FALSE", bits.data());
    H5Tenum_insert(boolean, "TRUE", &bits[1]);
    for (const hid_t type : {boolean, H5T_STD_B8LE}) {
        for (const std::vector<hsize_t>& chunk : {std::vector<hsize_t>{}, {1, 2}}) {
            fs::remove("b.h5");
            save("b.h5", {.shape = {2, 2}, .type = type, .chunk = chunk, .written_rows = 0});
            edit("b.h5", [&](hid_t file) {
                const hid_t dataset = H5Dopen2(file, "x", H5P_DEFAULT);
                H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, bits.data());
                H5Dclose(dataset);
            });
            EXPECT_EQ(catalogue_of({"b.h5"}).shards()[0].stored_type, "bool");
            EXPECT_EQ(values_of({"b.h5"}), (Values{0, 1, 1, 0}));
        }
    }
}

TEST_F(Reading, ShardsOfDifferingTypesAreWidened) {
    save("0.h5", {.shape = {17, 3}, .type = H5T_NATIVE_UINT8});
    save("1.h5", {.shape = {10001, 3}, .first = 51, .type = H5T_NATIVE_INT16});
    save("2.h5", {.shape = {70001, 3}, .first = 30054});
    save("3.h5", {.shape = {5, 3}, .first = 240057, .type = H5T_NATIVE_INT32});
    const ShardSource narrow(catalogue_of({"[012].h5"}));
    const ShardSource wide(catalogue_of({"*.h5"}));
    EXPECT_EQ(narrow.type(), ElementType::float32);
    EXPECT_EQ(wide.type(), ElementType::float64);
    expect_counting(narrow);
    expect_counting(wide);
}

TEST_F(Reading, EveryLayoutWithAndWithoutAUserBlock) {
    const auto compact = [](hid_t list) { H5Pset_layout(list, H5D_COMPACT); };
    const auto external = [](hid_t list) {
        H5Pset_external(list, "first.raw", 16, 100);
        H5Pset_external(list, "rest.raw", 0, H5F_UNLIMITED);
    };
    const auto plain_edges = [](hid_t list) {
        gzip(list);
        H5Pset_chunk_opts(list, H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS);
    };
    const auto bit_packed = [](hid_t list) { H5Pset_scaleoffset(list, H5Z_SO_INT, 0); };
    const std::vector<std::tuple<Dataset, std::string, ReadMethod>> cases{
        {{.shape = {3001, 67}}, "contiguous", ReadMethod::raw},
        {{.shape = {50, 7}, .creation = compact}, "compact", ReadMethod::library},
        {{.shape = {50, 7}, .creation = external}, "external", ReadMethod::library},
        {{.shape = {50, 7}, .chunk = {8, 3}}, "chunked 8 x 3", ReadMethod::library},
        {{.shape = {50, 7}, .chunk = {8, 3}, .creation = gzip}, "chunked 8 x 3", ReadMethod::inflate},
        {{.shape = {50, 7}, .chunk = {8, 3}, .creation = plain_edges}, "chunked 8 x 3", ReadMethod::library},
        {{"x", {50, 7}, 0, H5T_NATIVE_INT16, {8, 3}, bit_packed}, "chunked 8 x 3", ReadMethod::library}};
    for (auto [dataset, layout, method] : cases) {
        for (const hsize_t user_block : {0, 2048}) {
            SCOPED_TRACE(layout + " after " + std::to_string(user_block));
            fs::remove("a.h5");
            dataset.user_block = user_block;
            save("a.h5", dataset);
            const ShardSource source(catalogue_of({"a.h5"}));
            EXPECT_EQ(source.catalogue().shards()[0].layout, layout);
            EXPECT_EQ(method_of(source), method);
            expect_counting(source);
        }
    }
}

TEST_F(Reading, OurDecoderAgreesWithTheLibrarysEncoder) {
    const std::vector<std::vector<hsize_t>> chunks{{401, 51}, {64, 51}, {33, 7},
                                                   {401, 1},  {100, 2}, {150, 4}};
    for (const std::string pipeline : {"gzip", "shuffle+gzip", "shuffle+gzip+fletcher32", "fletcher32",
                                       "fletcher32+shuffle+gzip", "shuffle"}) {
        const auto add_filters = [&](hid_t list) {
            if (pipeline.starts_with("fletcher32+")) H5Pset_fletcher32(list);
            if (pipeline.find("shuffle") != std::string::npos) H5Pset_shuffle(list);
            if (pipeline.find("gzip") != std::string::npos) gzip(list);
            if (pipeline.ends_with("fletcher32")) H5Pset_fletcher32(list);
        };
        for (size_t i = 0; i < chunks.size(); ++i) {
            SCOPED_TRACE(pipeline + ", shape " + std::to_string(i));
            const hid_t type = std::array{H5T_NATIVE_DOUBLE, H5T_NATIVE_FLOAT, H5T_NATIVE_INT16}[i % 3];
            fs::remove("a.h5");
            save("a.h5", {"x", {401, 51}, 0, type, chunks[i], add_filters});
            const ShardSource source(catalogue_of({"a.h5"}));
            EXPECT_EQ(source.catalogue().shards()[0].compression, pipeline);
            EXPECT_EQ(method_of(source), ReadMethod::inflate);
            expect_counting(source);
        }
    }
    save("odd.h5", {"x", {3, 3}, 1, H5T_NATIVE_UINT8, {3, 3}, H5Pset_fletcher32});
    EXPECT_EQ(values_of({"odd.h5"}), counting(9, 1));
}

TEST_F(Reading, TheFilterMaskIsHonoured) {
    save("a.h5", {.chunk = {2, 3}, .creation = gzip});
    edit("a.h5", [](hid_t file) {
        const hid_t dataset = H5Dopen2(file, "x", H5P_DEFAULT);
        const std::array<float, 6> plain{6, 7, 8, 9, 10, 99};
        const std::array<hsize_t, 2> corner{2, 0};
        EXPECT_GE(H5Dwrite_chunk(dataset, H5P_DEFAULT, 1, corner.data(), sizeof plain, plain.data()), 0);
        H5Dclose(dataset);
    });
    EXPECT_EQ(values_of({"a.h5"}), (Values{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 99}));
}

TEST_F(Reading, ConsecutiveReadsInflateAStorageChunkOnce) {
    save("a.h5", {.shape = {2000, 4}, .chunk = {1000, 2}, .creation = gzip});
    const ShardSource source(catalogue_of({"a.h5"}));
    EXPECT_EQ(read_values(source, {0, 10}), counting(40));
    // With the file wiped, only what was kept can be read.
    write_text("a.h5", std::string(fs::file_size("a.h5"), '\0'));
    EXPECT_EQ(read_values(source, {10, 500}, 2), counting(1960, 40));
    EXPECT_EQ(read_values(source, {500, 1000}), counting(2000, 2000));
    EXPECT_TRUE(fails([&] { read_values(source, {1000, 1001}); }, {"a.h5", "damaged"}));
}

TEST_F(Reading, ScratchCoversStorageChunksAndIsBounded) {
    save("plain.h5");
    save("band.h5", {"x", {4096, 1024}, 0, H5T_NATIVE_FLOAT, {4096, 1}, gzip, 0});
    save("huge.h5", {"x", {1U << 20U, 4096}, 0, H5T_NATIVE_FLOAT, {1U << 20U, 1}, gzip, 0});
    const auto scratch = [](const char* path) {
        Shard shard = catalogue_of({path}, {.allow_unwritten = true}).shards()[0];
        if (std::string& payload = shard.arrays[0].payload; shard.unwritten) {
            auto chunking = decode<hdf5::Chunking>(payload);
            chunking.is_ours_to_decode = true;
            payload = encode(chunking);
        }
        return ShardSource(Catalogue({shard}, {})).scratch_bytes(4);
    };
    EXPECT_EQ(scratch("plain.h5"), 0);
    EXPECT_GE(scratch("band.h5"), 16 * mebibyte);
    EXPECT_LT(scratch("band.h5"), 40 * mebibyte);
    EXPECT_LT(scratch("huge.h5"), 600 * mebibyte);
}

TEST_F(Reading, ManyShardsAndVirtualSourcesNeedFewOpenFiles) {
    std::vector<Mapping> mappings;
    for (hsize_t i = 0; i < 100; ++i) {
        Dataset dataset{.first = 12.0 * static_cast<double>(i)};
        if (i % 3 > 0) dataset.chunk = {3, 2};
        if (i % 3 > 1) dataset.creation = gzip;
        mappings.push_back({std::to_string(i) + ".h5", 4 * i});
        save(mappings.back().file, dataset);
    }
    save_virtual("all", 400, mappings);

    rlimit before{};
    ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &before), 0);
    const int64_t idle = open_files();
    const rlimit few{static_cast<rlim_t>(idle + 30), before.rlim_max};
    ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &few), 0);
    for (const char* sources : {"*.h5", "all"}) {
        const ShardSource source(catalogue_of({sources}));
        EXPECT_EQ(open_files(), idle);
        expect_counting(source);
    }
    ::setrlimit(RLIMIT_NOFILE, &before);
}

TEST_F(Reading, SeveralThreadsMayReadAtOnce) {
    save("0.h5", {.shape = {300, 5}});
    save("1.h5", {.shape = {300, 5}, .first = 1500, .chunk = {70, 2}, .creation = gzip});
    save("2.h5", {.shape = {300, 5}, .first = 3000, .type = H5T_IEEE_F32BE});
    const ShardSource source(catalogue_of({"*.h5"}));
    std::array<std::jthread, 4> threads;
    for (std::jthread& thread : threads) thread = std::jthread([&] { expect_counting(source); });
}

TEST_F(Reading, InputsAreNeitherLockedNorChanged) {
    save("a.h5", {.chunk = {2, 2}, .creation = gzip});
    save_virtual("v.h5", 4, {{"a.h5"}});
    const std::string before = read_text("a.h5") + read_text("v.h5");
    file_system() = {.lock_errno = ENOLCK};
    EXPECT_EQ(values_of({"a.h5"}), counting(12));
    EXPECT_EQ(values_of({"v.h5"}), counting(12));
    EXPECT_EQ(file_system().lock_calls, 0);
    EXPECT_TRUE(read_text("a.h5") + read_text("v.h5") == before);
}

TEST_F(Reading, TinyStorageChunksAreReadAFewAtATime) {
    for (const std::vector<hsize_t>& chunk : {std::vector<hsize_t>{1, 300}, {1, 1}, {7, 1}, {2, 3}}) {
        for (const bool compressed : {false, true}) {
            fs::remove("a.h5");
            const std::vector<hsize_t> shape{chunk[1] == 300 ? 600U : 11U, 300};
            save("a.h5",
                 {.shape = shape, .chunk = chunk, .creation = compressed ? H5Pset_fletcher32 : nullptr});
            expect_counting(ShardSource(catalogue_of({"a.h5"})));
        }
    }
}

TEST_F(Reading, EveryFileInAChainOfLinksIsAnInput) {
    const auto link = [](const char* path, const char* target) {
        edit(path, [&](hid_t file) { H5Lcreate_external(target, "x", file, "x", H5P_DEFAULT, H5P_DEFAULT); });
    };
    fs::create_directory("far");
    save("far/d.h5");
    link("far/c.h5", "d.h5");
    link("b.h5", "far/c.h5");
    link("a.h5", "b.h5");
    save_virtual("v.h5", 4, {{"a.h5"}});
    Strings files;
    for (const char* name : {"a.h5", "b.h5", "far/c.h5", "far/d.h5"}) files.push_back(fs::absolute(name));
    EXPECT_EQ(catalogue_of({"a.h5"}).files(), files);
    EXPECT_EQ(LabelSource(Strings{"a.h5"}, 4).files(), files);
    files.push_back(fs::absolute("v.h5"));
    EXPECT_EQ(catalogue_of({"v.h5"}).files(), files);
    EXPECT_EQ(values_of({"v.h5"}), counting(12));
}

TEST_F(Reading, AnExternalLinkLeadsToTheOtherFile) {
    save("real.h5", {.first = 5, .user_block = 1024});
    edit("a.h5", [](hid_t file) { H5Lcreate_external("real.h5", "x", file, "x", H5P_DEFAULT, H5P_DEFAULT); });
    EXPECT_EQ(values_of({"a.h5"}), counting(12, 5));
    EXPECT_EQ(catalogue_of({"a.h5"}).files().size(), 2U);
    fs::remove("real.h5");
    EXPECT_TRUE(is_refused({"a.h5:x"}, {"link", "missing"}));
}

}  // namespace
}  // namespace knn::io_test
