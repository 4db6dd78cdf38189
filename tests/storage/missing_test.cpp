// With missing_is_nan, a missing number is NaN however it is marked, and all other numbers are as stored.

#include <gmock/gmock.h>

#include <cmath>

#include "storage/input/label_source.hpp"
#include "tests/storage/files.hpp"

namespace knn::io_test {
namespace {

class Skipping : public InFolder {};

const ReadOptions skipping{.missing_is_nan = true};
/// Stands for NaN, which equals nothing.
constexpr double absent = -12345;

Values with_absent(Values values) {
    std::ranges::replace_if(
        values, [](double value) { return std::isnan(value); }, absent);
    return values;
}

void expect_skipped(const std::string& source, const Values& expected, ReadOptions options = {}) {
    EXPECT_TRUE(fails([&] { values_of({source}, options); }, {"--skip-invalid"})) << source;
    options.missing_is_nan = true;
    const ShardSource rows(catalogue_of({source}, options));
    EXPECT_TRUE(with_absent(read_values(rows, {0, rows.rows()}, 3)) == expected) << source;
    const int64_t half = rows.rows() / 2;
    EXPECT_TRUE(with_absent(read_values(rows, {half, rows.rows()})) ==
                Values(expected.begin() + half * rows.columns(), expected.end()))
        << source;
}

TEST_F(Skipping, MarksAndLimitsInEveryTypeAndLayout) {
    using enum ElementType;
    const std::vector<std::pair<hid_t, ElementType>> types{
        {H5T_STD_U8LE, float32},  {H5T_STD_I16BE, float32},  {H5T_STD_I32LE, float64},
        {H5T_STD_I64LE, float64}, {H5T_IEEE_F32LE, float32}, {H5T_IEEE_F64BE, float64}};
    for (const auto& [stored, travels] : types) {
        for (Dataset dataset : {Dataset{.shape = {4, 20}},
                                {.shape = {40, 2}, .chunk = {3, 1}},
                                {.shape = {20, 4}, .chunk = {3, 2}, .creation = gzip}}) {
            std::filesystem::remove("a.h5");
            dataset.type = stored;
            save("a.h5", dataset);
            set_attribute("a.h5", "x", "_FillValue", 7);
            set_attribute("a.h5", "x", "valid_max", 78);
            Values expected = counting(80);
            expected[7] = expected[79] = absent;
            expect_skipped("a.h5", expected);
            EXPECT_EQ(catalogue_of({"a.h5"}, skipping).type(), travels);
        }
    }
}

TEST_F(Skipping, OnlyATableThatCanMarkAValueIsWidened) {
    save("a.h5", {.shape = {2, 2}, .type = H5T_NATIVE_INT16});
    EXPECT_EQ(catalogue_of({"a.h5"}, skipping).type(), ElementType::int16);
    set_attribute("a.h5", "x", "scale_factor", 0.5);
    set_attribute("a.h5", "x", "missing_value", 2);
    expect_skipped("a.h5", {0, 0.5, absent, 1.5});

    save("r.h5", {.shape = {1, 2}, .first = -0x1p31, .type = H5T_NATIVE_INT32});
    expect_skipped("r.h5", {absent, 1 - 0x1p31});
}

TEST_F(Skipping, AMaskInADatasetOfItsOwn) {
    // The values take many tasks and the mask one, which would overtake them.
    constexpr hsize_t rows = 30'000;
    save("a.h5", {"g/x", {rows}, 0, H5T_NATIVE_INT16, {100}, gzip});
    save("a.h5", {.name = "g/x.mask", .shape = {rows}, .first = 1 - double{rows}, .type = H5T_NATIVE_INT16});
    Values expected(rows, absent);
    expected.back() = rows - 1;
    expect_skipped("a.h5:g", expected, {.columns = {.names = {"x"}}});
}

TEST_F(Skipping, AMaskInTheRecord) {
    const std::string header =
        "{'descr': [('x', '|i1'), ('x.mask', '|b1'), ('y', '|i1')], 'fortran_order': False, 'shape': (2,)}";
    write_text("a.npy", std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header +
                            std::string("\5\1\6\7\0\10", 6));
    expect_skipped("a.npy", {absent, 6, 7, 8}, {.columns = {.names = {"x", "y"}}});
}

TEST_F(Skipping, CellsAndRowsOfATextTable) {
    write_text("a.csv", "x;y\n;\n1,5;NA\n.;2,5\n;\n# note\n\n;\n#N/A;3,5\n4,5;\n;\n");
    expect_skipped("a.csv", {absent, absent, 1.5, absent, absent, 2.5, absent, absent, absent, absent, absent,
                             3.5, 4.5, absent});
    write_text("one.csv", "x\n1.5\n\"\"\n2.5\n");
    expect_skipped("one.csv", {1.5, absent, 2.5});
    write_text("blank.csv", "x\n1.5\n\n2.5\n");
    EXPECT_TRUE(is_refused({"blank.csv"}, {"line 3", "write NA"}, skipping));
    write_text("text.csv", "x,y\n1.5,2.5\n3.5,oak\n4.5,5.5\n");
    EXPECT_TRUE(is_refused({"text.csv"}, {"line 3", "not a number"}, skipping));
}

TEST_F(Skipping, AnUnwrittenTailOfMissingValuesIsStillRefused) {
    for (const float fill : {-999.0F, NAN}) {
        std::filesystem::remove("a.h5");
        const auto filled = [&](hid_t list) { H5Pset_fill_value(list, H5T_NATIVE_FLOAT, &fill); };
        save("a.h5", {.shape = {300, 3}, .creation = filled, .written_rows = 100});
        set_attribute("a.h5", "x", "_FillValue", fill);
        std::filesystem::remove("v.h5");
        save_virtual("v.h5", 300, {{"a.h5", 0, 300}});
        for (const char* source : {"a.h5", "v.h5"}) {
            EXPECT_TRUE(is_refused({source}, {"ends in 200 rows", "--allow-unwritten"}, skipping));
        }
        const ShardSource source(catalogue_of({"a.h5"}, {.allow_unwritten = true, .missing_is_nan = true}));
        write_text("a.h5", read_text("a.h5"));  // so that it is probed again, and compared
        EXPECT_EQ(with_absent(read_values(source, {99, 101})),
                  (Values{297, 298, 299, absent, absent, absent}));
    }
}

TEST_F(Skipping, IsNoRemedyForALabel) {
    save("y.h5", {.shape = {3}});
    set_attribute("y.h5", "x", "_FillValue", 1);
    write_text("y.csv", "u,v\n1.5,2.5\nNA,3.5\n4.5,5.5\n");
    for (const char* source : {"y.h5", "y.csv"}) {
        try {
            (void)LabelSource(Strings{source}, 3).read_reals({0, 3});
            ADD_FAILURE() << source;
        } catch (const InputError& error) {
            EXPECT_THAT(error.what(), testing::AllOf(testing::HasSubstr("missing"),
                                                     testing::Not(testing::HasSubstr("--skip-invalid"))));
        }
    }
}

}  // namespace
}  // namespace knn::io_test
