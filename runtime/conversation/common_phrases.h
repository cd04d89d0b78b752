// What usually follows common English words. The drafter starts from these, so that even a first
// short reply has guesses. What the model really writes replaces them.
#pragma once

#include <string_view>

namespace shears {

// Words are divided by spaces, and an underscore joins two that come in a row.
struct CommonSuccessor {
  std::string_view text;
  std::string_view mostly_after;  // About half of the time, or more.
  std::string_view often_after;
};

inline constexpr CommonSuccessor kCommonSuccessors[] = {
    {" the",
     "during throughout across among around within through under against towards into one_of "
     "some_of part_of end_of based_on according_to According_to due_to known_as located_in "
     "divided_by to_find out_of",
     "of in on from at by for over about before after between along behind toward near all "
     "since where when while if that because and or but with than find calculate understand use "
     "make provide improve reduce increase determine consider follow ensure using In On At For "
     "From "
     "By If When While With As However_, example_, Therefore_, So_,"},
    {" a", "quite there_is There_is is_also",
     "is was as like such_as become became create build provides offers 's has_been"},
    {" of",
     "out part sort kind kinds type types number variety range series amount lack instead spite "
     "majority rest sense piece pair set list total_number result importance consists capable "
     "because_of a_lot in_terms is_one the_end the_use the_top",
     "one some most each end form point side state use cost value name group level source role "
     "development history process members parts examples lot member center length size"},
    {" to",
     "able due according According order going seems seem seemed want wants wanted need needs "
     "try trying tried likely attempt began continue continues related compared equal lead leads "
     "led access ability designed expected refers similar willing ready decided unable "
     "is_important",
     "used way back came come how up important necessary enough time set"},
    {" be", "will_not can_also", "can will would should could may might must cannot to"},
    {" not", "did does", "do could"},
    {" been", "", "has have had"},
    {" as", "such known regarded as_well referred_to", "well serves"},
    {" on", "based depends depending focus focuses rely", "impact effect"},
    {" in", "located interested involved born resulting", "interest found lived role"},
    {" that", "ensure suggests believe means note", "said says shows know fact so"},
    {" is", "It This There there What", "it this which what answer"},
    {" are", "", "they They we you These Here"},
    {" was", "", "he He she She"},
    {" for", "responsible", "looking reasons"},
    {" from", "derived", "different away"},
    {" with", "associated", "deal filled"},
    {" than", "rather less", "more"},
    {" by", "followed caused divided", "written"},
    {" you", "thank Thank", "help If"},
    {" can", "", "You We"},
    {" States", "United", ""},
    {" York", "New", ""},
    {" example", "For", ""},
    {" and", "", ","},
    {" The", "", "."},
    {"\n", "", ": ?"},
    {"'t", "don didn doesn isn wasn wouldn couldn won", ""},
    {",",
     "however However Therefore Additionally Finally First Next Then Now So Thus Overall Yes "
     "Furthermore Moreover Instead Meanwhile example instance",
     ""},
    {".", "", "world years time today them day year"},
};

}  // namespace shears
