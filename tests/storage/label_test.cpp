// Labels keep their kind, and reads of any range agree with the stored values.

#include <array>

#include "storage/input/label_source.hpp"
#include "tests/storage/files.hpp"

namespace knn::io_test {
namespace {

using Integers = std::vector<int64_t>;

class Labels : public InFolder {};
class Turning : public InFolder {};

void save_list(const char* name, hid_t type, hsize_t count, const void* values) {
    save("a.h5", {.name = name, .shape = {count}, .type = type, .written_rows = 0});
    edit("a.h5", [&](hid_t file) {
        const hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
        EXPECT_GE(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), 0);
        H5Dclose(dataset);
    });
}

hid_t string_type(size_t size) {
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, size);
    return type;
}

TEST_F(Labels, IntegersKeepAllTheirBits) {
    const Integers values{INT64_MAX, INT64_MIN + 1, 3};
    save_list("y", H5T_NATIVE_INT64, 3, values.data());
    write_text("a.csv", "9223372036854775807\n-9223372036854775807\n3\n");
    const LabelSource labels(Strings{"a.h5", "a.csv"}, 6);
    EXPECT_TRUE(labels.kind() == ValueKind::integer && labels.one_dimensional());
    EXPECT_EQ(labels.read_integers({1, 5}), (Integers{INT64_MIN + 1, 3, INT64_MAX, INT64_MIN + 1}));
    EXPECT_TRUE(labels.locate(4).starts_with("row 1 of /"));

    write_text("u.csv", "id\n18446744073709551615\n");
    const LabelSource wide(Strings{"u.csv"}, 1);
    EXPECT_EQ(wide.kind(), ValueKind::unsigned_integer);
    EXPECT_EQ(wide.read_reals({0, 1}), Values{0x1p64});
}

TEST_F(Labels, StringsAndCategories) {
    const std::array names{"T cell", "\xc5\xbc"};
    save_list("fixed", string_type(3), 2, "abcd\0");
    save_list("obs/__categories/type", string_type(H5T_VARIABLE), 2, static_cast<const void*>(names.data()));
    save_list("obs/type", H5T_NATIVE_INT8, 4, "\1\0\1\xff");
    EXPECT_EQ(LabelSource(Strings{"a.h5:fixed"}, 2).read_texts({0, 2}), (Strings{"abc", "d"}));
    const LabelSource types(Strings{"a.h5:obs/type"}, 4);
    EXPECT_EQ(types.read_texts({1, 3}), (Strings{names[0], names[1]}));
    EXPECT_TRUE(fails([&] { (void)types.read_texts({2, 4}); }, {"row 3", "no value"}));
    EXPECT_TRUE(fails([] { LabelSource(Strings{"a.h5:typo"}, 4); }, {"typo", "obs/type (4, int8)"}));
}

TEST_F(Labels, TheNumberOfRowsNeverSettlesTheFirstLine) {
    write_text("text.csv", "New York\nOslo\nclass 1\n");
    EXPECT_EQ(LabelSource(Strings{"text.csv"}, 2).read_texts({0, 1}), Strings{"Oslo"});
    EXPECT_TRUE(fails([] { LabelSource(Strings{"text.csv"}, 3); }, {"2 rows", "--header no"}));
    EXPECT_EQ(LabelSource(Strings{"text.csv"}, 3, {.header = false}).read_texts({0, 3}),
              (Strings{"New York", "Oslo", "class 1"}));
    write_text("zero.csv", "0\n7\n0\n");
    EXPECT_EQ(LabelSource(Strings{"zero.csv"}, 3).read_integers({0, 3}), (Integers{0, 7, 0}));
    EXPECT_TRUE(fails([] { LabelSource(Strings{"zero.csv"}, 2); }, {"3 rows", "has 2", "--header yes"}));
}

TEST_F(Labels, AnyRangeOfALongTextTable) {
    std::string text = "y\n";
    Integers values;
    for (int64_t i = 0; i < 50'000; ++i) {
        text += std::to_string(values.emplace_back(i * 7 - 99)) + (i % 9000 == 5 ? "\n# note\n\n" : "\n");
    }
    write_text("y.csv", text);
    const LabelSource labels(Strings{"y.csv"}, 50'000);
    for (const RowRange rows : {RowRange{0, 50'000}, RowRange{6, 7}, RowRange{9004, 31'234}}) {
        EXPECT_TRUE(labels.read_integers(rows) ==
                    Integers(values.begin() + rows.begin, values.begin() + rows.end));
    }
    write_text("y.csv", "y\n1\n");
    EXPECT_THROW((void)labels.read_integers({0, 9}), InputError);
}

TEST_F(Labels, ColumnsOfACsvFile) {
    write_text("a.csv", "Kind;z;w\noak;0,5;1\nash;2;NA\n");
    EXPECT_EQ(LabelSource(Strings{"a.csv:kind"}, 2).read_texts({0, 2}), (Strings{"oak", "ash"}));
    EXPECT_EQ(LabelSource(Strings{"a.csv:z"}, 2).read_reals({0, 2}), (Values{0.5, 2}));
    EXPECT_TRUE(fails([] { LabelSource(Strings{"a.csv:z,w"}, 2); }, {"line 3", "missing"}));
}

TEST_F(Turning, EveryReaderGivesAnyWindowOfALargeArray) {
    const auto gzip = [](hid_t list) { H5Pset_deflate(list, 1); };
    const std::vector<hsize_t> shape{70, 9001};
    save("a.h5", {"raw", shape});
    save("a.h5", {"wide", shape, 0, H5T_STD_I32BE});
    save("a.h5", {"inflate", shape, 0, H5T_IEEE_F32BE, {9, 700}, gzip});
    save("a.h5", {"library", shape, 0, H5T_NATIVE_DOUBLE, {9, 700}});
    for (const char* name : {"a.h5:raw", "a.h5:wide", "a.h5:inflate", "a.h5:library"}) {
        for (const bool transposed : {false, true}) {
            const RowRange columns{11, transposed ? 68 : 4000};
            ReadOptions options;
            options.columns.range = columns;
            options.transposed = transposed;
            const ShardSource source(catalogue_of({name}, options));
            for (const RowRange rows : {RowRange{0, 5}, RowRange{5, source.rows()}}) {
                Values expected;
                for (int64_t row = rows.begin; row < rows.end; ++row) {
                    for (int64_t column = columns.begin; column < columns.end; ++column) {
                        expected.push_back(
                            static_cast<double>(transposed ? column * 9001 + row : row * 9001 + column));
                    }
                }
                EXPECT_TRUE(read_values(source, rows, 2) == expected) << name << ' ' << transposed;
            }
        }
    }
}

}  // namespace
}  // namespace knn::io_test
