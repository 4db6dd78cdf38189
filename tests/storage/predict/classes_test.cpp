#include "storage/predict/classes.hpp"

#include <gmock/gmock.h>

#include <array>

#include "core/error.hpp"

namespace knn::classes_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(TextClasses, EncodingsOfOneTextAreOneClassInAnyOrder) {
    // The last of each is in NFC: an accent, the angstrom sign, marks in either order, and Hangul.
    for (std::vector<std::string> spellings : {std::vector<std::string>{"cafe\u0301", "caf\u00e9"},
                                               {"\u212b", "A\u030a", "\u00c5"},
                                               {"s\u0307\u0323", "s\u0323\u0307", "\u1e69"},
                                               {"\u1112\u1161\u11ab", "\ud55c"},
                                               {"e\u0301\u00b2", "\u00e9\u00b2"}}) {
        const std::string composed = spellings.back();
        std::ranges::sort(spellings);
        do {
            TextCoder coder;
            for (const std::string& label : spellings) EXPECT_EQ(coder.code_of(label), 0U);
            for (const std::string& label : spellings) EXPECT_EQ(coder.find(label), 0U);
            EXPECT_THAT(coder.sorted().labels, ElementsAre(composed));
        } while (std::ranges::next_permutation(spellings).found);
    }
}

TEST(TextClasses, AClassOfOneSpellingKeepsItAndIsOrderedByIt) {
    TextCoder coder;
    for (const char* label : {"\uff21", "e\u0301", "f", "e\u0301", "\xe9", "\xe8", "F"}) coder.code_of(label);
    const Classes<std::string> classes = coder.sorted();
    EXPECT_THAT(classes.labels, ElementsAre("F", "e\u0301", "f", "\xe8", "\xe9", "\uff21"));
    EXPECT_THAT(classes.index_of_code, ElementsAre(5, 1, 2, 4, 3, 0));
    EXPECT_EQ(coder.find("e"), std::nullopt);
}

TEST(TextClasses, OtherFormsOfACharacterAreRefusedInEitherOrder) {
    const std::vector<std::array<std::string, 3>> cases{
        {"m2", "m\u00b2", R"('m\u00b2')"},
        {"\u6728 \n", "\u6728\u00a0\n", "'\u6728\\u00a0\\u000a'"},
        {"\uff21", "\U0001d400", R"('\U0001d400')"}};
    for (const auto& [one, other, shown] : cases) {
        for (const auto& order : {std::pair(one, other), std::pair(other, one)}) {
            TextCoder coder;
            coder.code_of(order.first);
            EXPECT_THAT([&] { return coder.find(order.second); },
                        ThrowsMessage<InputError>(HasSubstr(shown)));
            EXPECT_THAT([&] { coder.code_of(order.second); }, ThrowsMessage<InputError>(HasSubstr(shown)));
        }
    }
}

}  // namespace
}  // namespace knn::classes_test
