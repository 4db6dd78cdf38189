// From arguments to a catalogue.

#include "io/listing.hpp"

#include <sys/stat.h>

#include "io/natural_order.hpp"
#include "tests/io/files.hpp"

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
    EXPECT_EQ(catalogue_of({"0.h5", "2.h5"}).columns(), 3);
}

TEST_F(Assembly, AShardWithoutTheGroupIsEmptyWithAWarning) {
    save("0.h5", {.name = "stars/position"});
    save("1.h5", {.name = "gas/position"});
    save("2.h5", {.name = "gas/mass"});
    const Catalogue catalogue = catalogue_of({"[01].h5:gas/position"});
    EXPECT_EQ(catalogue.rows(), 4);
    ASSERT_EQ(catalogue.warnings().size(), 1U);
    EXPECT_NE(catalogue.warnings()[0].find("0.h5"), std::string::npos);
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
    const std::vector<ShardName> names = list_shards(Strings{"[01].h5", "2.h5:v", "2.h5:no/x"}, Side::train);
    EXPECT_EQ(decode_names(encode(names)), names);

    std::vector<Shard> shards{probe_shard(names[0], {})};
    std::string gathered = encode(shards);
    for (const ShardName& name : names) {
        shards.push_back(probe_shard(name, {.allow_unwritten = true}));
        gathered += encode(std::span(&shards.back(), 1));
    }
    EXPECT_EQ(decode_shards(gathered), shards);
    gathered.pop_back();
    EXPECT_TRUE(fails([&] { decode_shards(gathered); }, {"damaged"}, ExitCode::failure));
}

}  // namespace
}  // namespace knn::io_test
