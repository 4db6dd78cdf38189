// src/core/admission.hpp, for both programs.

typedef struct {
    long first_own_row;
} Admission;

bool admits(Admission admission, long query, long row) {
    return admission.first_own_row < 0 || row != admission.first_own_row + query;
}
