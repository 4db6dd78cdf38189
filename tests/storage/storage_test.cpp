// What HDF5 would read as zeros, or as other numbers than the user's, is an error.

#include <cmath>

#include "tests/storage/files.hpp"

namespace knn::io_test {
namespace {

namespace fs = std::filesystem;

class Storage : public InFolder {};
class Virtual : public InFolder {};

const ReadOptions allow{.allow_unwritten = true};

/// One for each method of reading.
std::vector<Dataset> each_method() {
    return {{.shape = {900, 3}},
            {.shape = {900, 3}, .chunk = {100, 3}, .creation = gzip},
            {.shape = {900, 3}, .type = H5T_IEEE_F32BE}};
}

TEST_F(Storage, ATruncatedFileIsRefusedWhereverItEnds) {
    for (const hsize_t user_block : {0, 512}) {
        for (Dataset dataset : each_method()) {
            fs::remove("a.h5");
            dataset.user_block = user_block;
            save("a.h5", dataset);
            for (const uintmax_t bytes :
                 {fs::file_size("a.h5") - 1, uintmax_t{3000}, uintmax_t{user_block + 20}}) {
                fs::resize_file("a.h5", bytes);
                EXPECT_TRUE(is_refused({"a.h5"}, {"a.h5", "truncated"})) << bytes;
            }
        }
    }
}

TEST_F(Storage, ExternalFilesMustBeWhole) {
    save("a.h5", {.creation = [](hid_t list) { H5Pset_external(list, "values.raw", 8, 48); }});
    EXPECT_TRUE(catalogue_of({"a.h5"}).files().back().ends_with("/values.raw"));
    fs::resize_file("values.raw", 55);
    EXPECT_TRUE(is_refused({"a.h5"}, {"values.raw", "truncated"}));
    fs::remove("values.raw");
    EXPECT_TRUE(is_refused({"a.h5"}, {"values.raw", "missing"}));
}

TEST_F(Storage, UnwrittenDataNeedsPermission) {
    const auto sevens = [](hid_t list) {
        const float fill = 7;
        H5Pset_fill_value(list, H5T_NATIVE_FLOAT, &fill);
    };
    const auto never_filled = [](hid_t list) { H5Pset_fill_time(list, H5D_FILL_TIME_NEVER); };
    save("a.h5", {.name = "plain", .creation = sevens, .written_rows = 0, .user_block = 512});
    save("a.h5", {.name = "chunked", .chunk = {2, 3}, .creation = never_filled, .written_rows = 0});
    save("a.h5", {.name = "half", .chunk = {2, 2}, .creation = gzip, .written_rows = 2});
    EXPECT_TRUE(is_refused({"a.h5:plain"}, {"a.h5:plain is unwritten", "--allow-unwritten"}));
    EXPECT_TRUE(is_refused({"a.h5:chunked"}, {"a.h5:chunked is unwritten"}));
    EXPECT_TRUE(is_refused({"a.h5:half"}, {"a.h5:half is partly unwritten", "2 of 4"}));
    EXPECT_EQ(values_of({"a.h5:plain"}, allow), Values(12, 7));
    EXPECT_EQ(values_of({"a.h5:chunked"}, allow), Values(12, 0));
    EXPECT_EQ(values_of({"a.h5:half"}, allow), (Values{0, 1, 2, 3, 4, 5, 0, 0, 0, 0, 0, 0}));
}

TEST_F(Storage, AMissingFilterIsNamed) {
    constexpr H5Z_filter_t id = 511;  // of the range that HDF5 sets aside for tests
    const auto pass = [](unsigned, size_t, const unsigned*, size_t bytes, size_t*, void**) { return bytes; };
    const H5Z_class2_t filter{H5Z_CLASS_T_VERS, id, 1, 1, "squeeze; see the manual", nullptr, nullptr, pass};
    ASSERT_GE(H5Zregister(&filter), 0);
    save("a.h5", {.chunk = {2, 2}, .creation = [](hid_t list) { H5Pset_filter(list, id, 0, 0, nullptr); }});
    save_virtual("v.h5", 4, {{"a.h5"}});
    EXPECT_EQ(values_of({"a.h5"}), counting(12));
    ASSERT_GE(H5Zunregister(id), 0);
    EXPECT_TRUE(is_refused({"a.h5"}, {"missing filter: squeeze (id 511)", "HDF5_PLUGIN_PATH"}));
    EXPECT_TRUE(is_refused({"v.h5"}, {"a.h5", "missing filter"}, allow));
}

TEST_F(Storage, AWrongChecksumIsAnError) {
    save("a.h5", {.shape = {1000, 3}, .chunk = {1000, 3}, .creation = H5Pset_fletcher32});
    std::string bytes = read_text("a.h5");
    bytes[bytes.size() - 100] ^= 1;
    write_text("a.h5", bytes);
    EXPECT_TRUE(fails([] { values_of({"a.h5"}); }, {"a.h5", "checksum"}));
}

TEST_F(Storage, PackingAttributesAreApplied) {
    save("a.h5", {.shape = {2, 2}, .type = H5T_NATIVE_INT16});
    set_attribute("a.h5", "x", "scale_factor", 0.5);
    EXPECT_EQ(values_of({"a.h5"}), (Values{0, 0.5, 1, 1.5}));
    set_attribute("a.h5", "x", "add_offset", -1);
    EXPECT_EQ(values_of({"a.h5"}), (Values{-1, -0.5, 0, 0.5}));
    set_attribute("a.h5", "x", "scale_factor", NAN);
    EXPECT_TRUE(is_refused({"a.h5"}, {"scale_factor"}));
}

TEST_F(Storage, AValueMarkedAsMissingIsAnError) {
    save("a.h5");
    set_attribute("a.h5", "x", "_FillValue", NAN);
    set_attribute("a.h5", "x", "missing_value", -999);
    EXPECT_EQ(values_of({"a.h5"}), counting(12));
    set_attribute("a.h5", "x", "_FillValue", 7);
    EXPECT_TRUE(fails([] { values_of({"a.h5"}); }, {"row 2 of", "fill value 7 in column 1"}));
    EXPECT_TRUE(fails([] { values_of({"a.h5"}, allow); }, {"fill value 7"}));
    set_attribute("a.h5", "x", "_FillValue", 0);
    EXPECT_TRUE(fails([] { values_of({"a.h5"}); }, {"fill value 0", "--allow-unwritten"}));
    EXPECT_EQ(values_of({"a.h5"}, allow), counting(12));
    EXPECT_EQ(catalogue_of({"a.h5"}, allow).warnings().size(), 1U);
}

TEST_F(Storage, AValueOutsideTheValidRangeIsMissing) {
    for (const Dataset& dataset : each_method()) {
        fs::remove("a.h5");
        save("a.h5", dataset);
        set_attribute("a.h5", "x", "valid_min", 0);
        set_attribute("a.h5", "x", "valid_max", 2699);
        EXPECT_EQ(values_of({"a.h5"}), counting(2700));
        set_attribute("a.h5", "x", "valid_max", 2698);
        EXPECT_TRUE(fails([] { values_of({"a.h5"}, allow); }, {"row 899 of", "2699, outside", "column 2"}));
        set_attribute("a.h5", "x", "valid_min", 1);
        const ShardSource source(catalogue_of({"a.h5"}));
        EXPECT_TRUE(fails([&] { read_values(source, {0, 1}); }, {"row 0 of", "column 0"}));
        EXPECT_EQ(read_values(source, {1, 899}), counting(2694, 3));
    }
}

TEST_F(Storage, FloatsArePackedOnlyInNetcdf) {
    save("a.h5", {.shape = {1, 2}, .first = 2});
    set_attribute("a.h5", "x", "scale_factor", 0.5);
    set_attribute("a.h5", "x", "add_offset", 1);
    EXPECT_EQ(values_of({"a.h5"}), (Values{2, 3}));
    set_attribute("a.h5", "x", "_Netcdf4Coordinates", 0);
    EXPECT_EQ(values_of({"a.h5"}), (Values{2, 2.5}));
}

TEST_F(Storage, ALongBlankTailNeedsPermission) {
    const auto early = [](hid_t list) { H5Pset_alloc_time(list, H5D_ALLOC_TIME_EARLY); };
    const auto early_gzip = [&](hid_t list) {
        early(list);
        gzip(list);
    };
    const auto sevens = [](hid_t list) {
        const float fill = 7;
        H5Pset_fill_value(list, H5T_NATIVE_FLOAT, &fill);
    };
    for (Dataset dataset : {Dataset{},
                            {.type = H5T_STD_I16BE},
                            {.creation = sevens},
                            {.chunk = {70, 3}, .creation = early},
                            {.chunk = {70, 3}, .creation = early_gzip}}) {
        dataset.shape = {300, 8};
        for (const int64_t written : {1, 268, 269}) {
            fs::remove("a.h5");
            dataset.written_rows = written;
            save("a.h5", dataset);
            EXPECT_EQ(catalogue_of({"a.h5"}, allow).rows(), 300);
            if (written == 269) {
                EXPECT_EQ(catalogue_of({"a.h5"}).rows(), 300);
            } else {
                EXPECT_TRUE(is_refused(
                    {"a.h5"}, {"ends in " + std::to_string(300 - written) + " rows", "--allow-unwritten"}));
            }
        }
    }
    save("tiny.h5", {.shape = {60, 3}, .written_rows = 1});
    EXPECT_EQ(catalogue_of({"tiny.h5"}).rows(), 60);
}

TEST_F(Storage, AShardThatShrinksMidRunIsAnError) {
    for (const Dataset& dataset : each_method()) {
        for (const bool is_open : {false, true}) {
            fs::remove("a.h5");
            save("a.h5", dataset);
            const ShardSource source(catalogue_of({"a.h5"}));
            if (is_open) read_values(source, {0, 1});
            fs::resize_file("a.h5", fs::file_size("a.h5") - 200);
            EXPECT_TRUE(fails([&] { read_values(source, {1, 900}, 2); }, {"a.h5", "truncated during"}));
        }
    }
}

TEST_F(Storage, OnlyTheShardsThatAreReadNeedExist) {
    save("0.h5");
    save("1.h5");
    const ShardSource source(catalogue_of({"*.h5"}));
    fs::remove("1.h5");
    EXPECT_EQ(read_values(source, {0, 4}), counting(12));
    EXPECT_TRUE(fails([&] { read_values(source, {0, 5}, 2); }, {"1.h5", "vanished"}));
}

TEST_F(Storage, AReplacedShardIsLookedAtAgain) {
    save("a.h5");
    const ShardSource first(catalogue_of({"a.h5"}));
    const ShardSource second(catalogue_of({"a.h5"}));
    fs::remove("a.h5");
    save("a.h5", {.user_block = 512});
    EXPECT_EQ(read_values(first, {0, 4}), counting(12));
    fs::remove("a.h5");
    save("a.h5", {.shape = {3, 5}});
    EXPECT_TRUE(fails([&] { read_values(second, {0, 4}); }, {"a.h5", "changed"}));
}

TEST_F(Virtual, SourcesAreFoundWhereTheLibraryFindsThem) {
    fs::create_directories("set");
    fs::create_directories("elsewhere");
    save("set/beside.h5");
    save("beside.h5", {.first = 500});
    save("working.h5", {.first = 12});
    save("set/moved.h5", {.first = 24});
    save("set/100%.h5", {.first = 36});
    save("set/v.h5", {.first = 48});
    save_virtual(
        "set/v.h5", 20,
        {{"beside.h5"}, {"working.h5", 4}, {fs::absolute("old/moved.h5"), 8}, {"100%%.h5", 12}, {".", 16}});
    EXPECT_EQ(values_of({"set/v.h5:v"}), counting(60));
    const Strings files = catalogue_of({"set/v.h5:v"}).files();
    EXPECT_EQ(files.size(), 5U);
    EXPECT_EQ(std::ranges::count(files, fs::absolute("set/beside.h5").string()), 1);

    fs::rename("working.h5", "elsewhere/working.h5");
    EXPECT_TRUE(is_refused({"set/v.h5:v"}, {"working.h5", "HDF5_VDS_PREFIX"}));
    ::setenv("HDF5_VDS_PREFIX", "nowhere:elsewhere", 1);
    EXPECT_EQ(values_of({"set/v.h5:v"}), counting(60));
    ::unsetenv("HDF5_VDS_PREFIX");
}

TEST_F(Virtual, AMissingSourceIsNeverAllowed) {
    save("a.h5");
    save_virtual("file.h5", 8, {{"a.h5"}, {"gone.h5", 4}});
    save_virtual("dataset.h5", 4, {{.file = "a.h5", .dataset = "typo"}});
    save_virtual("nested.h5", 8, {{.file = "file.h5", .rows = 8, .dataset = "v"}});
    save_virtual("short.h5", 5, {{.file = "a.h5", .rows = 5}});
    save_virtual("loop.h5", 4, {{.file = "loop.h5", .dataset = "v"}});
    EXPECT_TRUE(is_refused({"file.h5"}, {"missing virtual source", "gone.h5"}, allow));
    EXPECT_TRUE(is_refused({"dataset.h5"}, {"missing virtual source", "a.h5", "typo"}, allow));
    EXPECT_TRUE(is_refused({"nested.h5"}, {"missing virtual source", "gone.h5", "nested.h5"}, allow));
    EXPECT_TRUE(is_refused({"short.h5"}, {"a.h5", "truncated"}, allow));
    EXPECT_TRUE(is_refused({"loop.h5"}, {"itself"}, allow));
}

TEST_F(Virtual, OnlyWhatIsMappedMustBeThere) {
    save("half.h5", {.shape = {8, 3}, .chunk = {2, 2}, .written_rows = 4});
    save_virtual("inner.h5", 8, {{"half.h5"}, {"gone.h5", 4}});
    save_virtual("outer.h5", 4, {{.file = "inner.h5", .dataset = "v"}});
    save_virtual("late.h5", 4, {{.file = "half.h5", .source_row = 1}});
    EXPECT_EQ(values_of({"outer.h5"}), counting(12));
    EXPECT_TRUE(is_refused({"late.h5"}, {"half.h5", "late.h5", "partly unwritten"}));
}

TEST_F(Virtual, UnmappedRowsAreUnwritten) {
    save("a.h5");
    save("b.h5");
    save_virtual("gap.h5", 5, {{"a.h5"}});
    save_virtual("overlap.h5", 8, {{"a.h5"}, {"b.h5", 2}});
    EXPECT_TRUE(is_refused({"gap.h5"}, {"partly unwritten", "3 of its values"}));
    EXPECT_TRUE(is_refused({"overlap.h5"}, {"partly unwritten", "6 of its values"}));
    EXPECT_EQ(values_of({"gap.h5"}, allow), (Values{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0, 0, 0}));
}

TEST_F(Virtual, RowsReachedTwiceAreRefused) {
    save("a.h5", {.shape = {8, 3}});
    save_virtual("front.h5", 4, {{"a.h5"}});
    save_virtual("back.h5", 4, {{.file = "a.h5", .source_row = 4}});
    save_virtual("middle.h5", 4, {{.file = "a.h5", .source_row = 3}});
    save_virtual("outer.h5", 4, {{.file = "front.h5", .dataset = "v"}});
    save_virtual("double.h5", 8, {{"a.h5"}, {"a.h5", 4}});
    EXPECT_EQ(values_of({"front.h5", "back.h5"}), counting(24));
    EXPECT_TRUE(is_refused({"front.h5", "a.h5:x"}, {"twice", "virtual", "front.h5"}));
    EXPECT_TRUE(is_refused({"front.h5", "middle.h5"}, {"twice"}));
    EXPECT_TRUE(is_refused({"a.h5", "outer.h5:v"}, {"twice"}));
    EXPECT_TRUE(is_refused({"double.h5"}, {"twice"}));
}

TEST_F(Virtual, ASourceIsJudgedAsAShardWouldBe) {
    save("a.h5", {.shape = {200, 3}, .written_rows = 50});
    save("b.h5", {.type = H5T_NATIVE_INT16});
    save_virtual("all.h5", 204, {{.file = "a.h5", .rows = 200}, {"b.h5", 200}});
    save_virtual("written.h5", 54, {{.file = "a.h5", .rows = 50}, {"b.h5", 50}});
    EXPECT_TRUE(is_refused({"all.h5"}, {"a.h5:x (a virtual source", "ends in 150 rows"}));
    EXPECT_EQ(values_of({"written.h5"}).size(), 162U);
    set_attribute("a.h5", "x", "_FillValue", 100);
    EXPECT_TRUE(fails([] { values_of({"written.h5"}); }, {"row 33 of", "fill value 100"}));
    set_attribute("b.h5", "x", "scale_factor", 2);
    EXPECT_TRUE(is_refused({"written.h5"}, {"b.h5", "packed"}));
}

TEST_F(Virtual, ASourceThatVanishesMidRunIsAnError) {
    save("a.h5");
    save("b.h5");
    save_virtual("v.h5", 8, {{"a.h5"}, {"b.h5", 4}});
    const ShardSource source(catalogue_of({"v.h5"}));
    read_values(source, {0, 2});
    fs::remove("b.h5");
    EXPECT_TRUE(fails([&] { read_values(source, {2, 8}); }, {"b.h5", "vanished"}));
}

}  // namespace
}  // namespace knn::io_test
