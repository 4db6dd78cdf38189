# Fills packaging/knn_mpi.1.in with the program's own --help texts, so that the page cannot fall behind them.
cmake_policy(VERSION 3.22)

# Sets `result` to what `program ARGN --help` prints.
function(knn_help result program)
    execute_process(COMMAND "${program}" ${ARGN} --help OUTPUT_VARIABLE text RESULT_VARIABLE status
                    TIMEOUT 60 OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(NOT status EQUAL 0)
        message(WARNING "${program} does not run on this machine, so the man page will not list its options.")
        set(text "See knn_mpi --help.")
    endif()
    set(${result} "${text}" PARENT_SCOPE)
endfunction()

# The text keeps its layout. Headings and the names of options become bold.
function(knn_to_roff result text)
    string(REPLACE "\\" "\\e" text "\n${text}")
    string(REGEX REPLACE "\n([A-Z][^\n]*:)\n" "\n\\\\fB\\1\\\\fR\n" text "${text}")
    string(REGEX REPLACE "\n( +)(-[a-z], *--[a-z-]+|--?[a-z-]+)" "\n\\1\\\\fB\\2\\\\fR" text "${text}")
    string(REPLACE "-" "\\-" text "${text}")
    string(REPLACE "'" "\\(aq" text "${text}")
    string(REPLACE "\n." "\n\\&." text "${text}")
    set(${result} ".nf${text}\n.fi" PARENT_SCOPE)
endfunction()

function(knn_write_man_page program version page)
    knn_help(overview "${program}")
    knn_to_roff(description "${overview}")

    string(REGEX MATCHALL "\n  knn_mpi [a-z]+" names "${overview}")
    list(TRANSFORM names REPLACE "\n  knn_mpi " "")
    list(REMOVE_DUPLICATES names)
    set(commands "")
    foreach(name IN LISTS names)
        knn_help(text "${program}" ${name})
        knn_to_roff(text "${text}")
        string(APPEND commands "\n.SS knn_mpi ${name}\n${text}")
    endforeach()
    configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../packaging/knn_mpi.1.in" "${page}" @ONLY)
endfunction()
