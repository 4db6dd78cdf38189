// Checks stored rows and rounds them for the filter: the float64 half of src/core/certificate.hpp.
// A work-item takes a row.

float float_above(double value) {
    if (!(value < 0x1p127)) return INFINITY;
    if (value < -0x1p127) return -0x1p127f;
    return (float)(value + fabs(value) * 0x1p-22 + 0x1p-120);
}

// Returns the row's largest magnitude, or infinity if it is invalid. Under cosine, it makes the point a unit one.
double inspect(Parameters p, Point* point, global uchar* factors, int index) {
    double16 magnitudes = 0;
    for (int first = 0; first < p.columns; first += 16) {
        const double16 each = fabs(load(*point, first));
        magnitudes = fmax(magnitudes, select((double16)(INFINITY), each, each <= MAX_MAGNITUDE));
    }
    const double largest = total(CHEBYSHEV, magnitudes);
    if (p.metric != COSINE) return largest;

    const double scale = unit_scale(largest);
    double16 squares = 0;
    for (int first = 0; first < p.columns; first += 16) {
        const double16 scaled = load(*point, first) * scale;
        squares = accumulate(INNER_PRODUCT, squares, scaled, scaled);
    }
    point->is_unit = true;
    point->factors = (double2)(scale, sqrt(total(INNER_PRODUCT, squares)));
    ((global double2*)factors)[index] = point->factors;
    return largest > 0 ? largest : INFINITY;
}

// The centre is padded with zeros to a multiple of 16.
double16 centre_at(global const uchar* centre, int first) {
    return vload16(0, (global const double*)centre + first);
}

// Writes a row of an operand, and returns its RoundedRow.
float4 round_row(Parameters p, Point point, global const uchar* centre, bool centred, double scale,
                 global uint* operand, int row) {
    global uint* out = operand + operand_index(p, row, 0);
    if (p.metric == HAMMING) {
        for (int word = 0; word < p.operand_columns; ++word) {
            uint bits = 0;
            for (int column = 4 * word; column < min(4 * word + 4, p.columns); ++column) bits = bits << 8 | point.data[column];
            out[word * TILE_ROWS] = bits;
        }
        return (float4)(0, 0x1p-60f, 1, 0);
    }

    const int norm = p.metric == INNER_PRODUCT ? EUCLIDEAN : p.metric;
    double16 lost = 0;
    double16 squares = 0;
    // The second attempt, for a row with a coordinate beyond the certificate's range, writes zeros.
    for (int attempt = 0; attempt < 2; ++attempt) {
        bool in_range = true;
        lost = squares = 0;
        for (int first = 0; first < p.columns; first += 16) {
            const double16 b = (load(point, first) - (centred ? centre_at(centre, first) : (double16)(0))) * scale;
            in_range = in_range && all(fabs(b) <= MAX_COORDINATE);
            // With no subnormals, it does not matter whether the filter flushes them.
            const float16 rounded = convert_float16(select((double16)(0), b, fabs(b) >= (attempt == 0 ? 0x1p-120 : NAN)));
            const double16 widened = convert_double16(rounded);
            lost = accumulate(norm, lost, b, widened);
            squares = fma(widened, widened, squares);
            float each[16];
            vstore16(rounded, 0, each);
            for (int i = 0; i < min(16, p.columns - first); ++i) out[(first + i) * TILE_ROWS] = as_uint(each[i]);
        }
        if (in_range) break;
    }
    const double squared_norm = total(EUCLIDEAN, squares);
    const double centring = sqrt(squared_norm) * (p.metric == MANHATTAN ? 0x1p-42 : 0x1p-52);
    const double loss = is_squared(norm) ? sqrt(total(norm, lost)) : total(norm, lost);
    return (float4)((float)squared_norm, float_above(loss * (1 + 0x1p-30) + centring + 0x1p-60), 1, 0);
}

// Slots [first, first + count), and the padding that completes their last tile.
GROUP_KERNEL prepare_train(ARGUMENTS) {
    const int slot = p.first + (int)get_global_id(0);
    if (slot >= p.first + p.count) {
        for (int column = 0; column < p.operand_columns; ++column) train_operand[operand_index(p, slot, column)] = 0;
        train_terms[slot] = (float4)(INFINITY, 0, 0, 0);
        return;
    }
    Point point = stored_point(train_rows, p.train_type, p.columns, slot);
    if (isinf(inspect(p, &point, train_factors, slot))) atomic_min(&tally->first_invalid_slot, slot);
    float4 rounded = (float4)(0, INFINITY, 1, 0);
    if (p.operand_columns > 0) rounded = round_row(p, point, centre, true, as_double(p.frame_scale), train_operand, slot);
    train_rounded[slot] = rounded;
    train_terms[slot] = train_cut_terms(p, rounded);
}

GROUP_KERNEL prepare_queries(ARGUMENTS) {
    if (get_global_id(0) >= p.count) return;
    const int query = p.first + (int)get_global_id(0);
    Point point = stored_point(query_rows, p.query_type, p.columns, query);
    const double largest = inspect(p, &point, query_factors, query);
    if (isinf(largest)) atomic_min(&tally->first_invalid_query, query);

    const double frame_scale = as_double(p.frame_scale);
    const double terms = p.columns + 2;
    double2 map = (double2)(1, 0);  // a KeyMap
    float margin = is_squared(p.metric) ? float_above(sqrt(terms) * 0x1p-536 * frame_scale) : 0;
    if (p.metric == INNER_PRODUCT) {
        double16 shift = 0;
        double16 magnitude = 0;
        for (int first = 0; first < p.columns; first += 16) {
            const double16 products = load(point, first) * centre_at(centre, first);
            shift += products;
            magnitude += fabs(products);
        }
        map = (double2)(p.shares_scale ? frame_scale : unit_scale(largest), total(MANHATTAN, shift));
        margin = float_above(terms * (total(MANHATTAN, magnitude) * 0x1p-51 + 0x1p-1072) * map.x * frame_scale);
    }
    float4 rounded = (float4)(0, INFINITY, 1, 0);
    if (p.operand_columns > 0) {
        const bool centred = p.metric != INNER_PRODUCT;
        rounded = round_row(p, point, centre, centred, centred ? frame_scale : map.x, query_operand, query);
    }
    rounded.MARGIN = margin;
    query_rounded[query] = rounded;
    ((global double2*)key_maps)[query] = map;
}
