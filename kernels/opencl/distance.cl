// src/core/distance.hpp, operation for operation. A work-item holds all 16 partial sums in one vector.
// This file and those after it are left out on a device without float64.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable

double16 accumulate(int metric, double16 partial, double16 query, double16 train) {
    if (metric == INNER_PRODUCT) return fma(query, train, partial);
    if (metric == HAMMING) return partial + convert_double16(popcount(convert_int16(query) ^ convert_int16(train)));
    const double16 difference = query - train;
    if (metric == MANHATTAN) return partial + fabs(difference);
    if (metric == CHEBYSHEV) return fmax(partial, fabs(difference));
    return fma(difference, difference, partial);
}

double total(int metric, double16 partial) {
#define COMBINE(sums) (metric == CHEBYSHEV ? fmax((sums).lo, (sums).hi) : (sums).lo + (sums).hi)
    const double8 eight = COMBINE(partial);
    const double4 four = COMBINE(eight);
    const double2 two = COMBINE(four);
    return COMBINE(two);
}

double unit_scale(double largest_magnitude) {
    int exponent = 0;
    frexp(largest_magnitude, &exponent);
    return ldexp(1.0, exponent < -1000 ? 1000 : -exponent);
}

// A stored row. Under cosine, `factors` is its UnitFactors.
typedef struct {
    global const uchar* data;
    int type;
    int columns;
    bool is_unit;
    double2 factors;
} Point;

Point stored_point(global const uchar* rows, int type, int columns, int index) {
    const int bytes = type == FLOAT64 ? 8 : type == FLOAT32 ? 4 : type == UINT8 || type == INT8 ? 1 : 2;
    const Point point = {rows + (long)index * columns * bytes, type, columns, false, (double2)(1)};
    return point;
}

Point point_of(Parameters p, global const uchar* rows, int type, global const uchar* factors, int index) {
    Point point = stored_point(rows, type, p.columns, index);
    point.is_unit = p.metric == COSINE;
    if (point.is_unit) point.factors = ((global const double2*)factors)[index];
    return point;
}

// A device may flush float32 subnormals, even as it widens them.
double widen(uint bits) {
    if (KEEPS_SUBNORMALS || (bits & 0x7f800000) != 0) return as_float(bits);
    return (bits & 0x7fffff) * (bits >> 31 != 0 ? -0x1p-149 : 0x1p-149);
}

double load_one(Point point, int column) {
    if (point.type == FLOAT32) return widen(((global const uint*)point.data)[column]);
    if (point.type == FLOAT64) return ((global const double*)point.data)[column];
    if (point.type == FLOAT16) return vload_half(column, (global const half*)point.data);
    if (point.type == UINT8) return point.data[column];
    if (point.type == INT8) return ((global const char*)point.data)[column];
    if (point.type == UINT16) return ((global const ushort*)point.data)[column];
    return ((global const short*)point.data)[column];
}

// Sixteen columns as the distance sees them, with zeros beyond the row's end.
double16 load(Point point, int first) {
    double16 result;
    if (KEEPS_SUBNORMALS && point.type == FLOAT32 && first + 16 <= point.columns) {
        result = convert_double16(vload16(0, (global const float*)point.data + first));
    } else {
        double each[16];
        for (int i = 0; i < 16; ++i) each[i] = first + i < point.columns ? load_one(point, first + i) : 0;
        result = vload16(0, each);
    }
    return point.is_unit ? result * point.factors.x / point.factors.y : result;
}

double key_of(int metric, Point query, Point train) {
    double16 partial = 0;
    for (int first = 0; first < query.columns; first += 16) {
        partial = accumulate(metric, partial, load(query, first), load(train, first));
    }
    const double sum = total(metric, partial);
    if (metric == INNER_PRODUCT) return 0.0 - sum;
    return metric == COSINE ? 0.5 * sum : sum;
}
