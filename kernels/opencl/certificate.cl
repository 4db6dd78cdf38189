// The float32 half of src/core/certificate.hpp, for operands whose scale is 1. OpenCL's square root may be three
// units in the last place off, which the slack covers.

#define ROUNDING_SLACK 0x1p-20f
#define SLACK_ABOVE (1 + ROUNDING_SLACK)
#define SLACK_BELOW (1 - ROUNDING_SLACK)
#define UNDERFLOW_SLACK 0x1p-100f

// The fields of a RoundedRow.
#define SQUARED_NORM x
#define RESIDUAL y
#define MARGIN w

bool is_squared(int metric) {
    return metric == EUCLIDEAN || metric == SQEUCLIDEAN || metric == COSINE;
}

float rounded_length(float4 row) {
    return sqrt(row.SQUARED_NORM + 0x1p-120f) * SLACK_ABOVE;
}

float2 score_bounds(Parameters p, float4 query, float4 train, float score) {
    const float error = p.error + ROUNDING_SLACK;
    if (p.metric == INNER_PRODUCT) {
        const float size = rounded_length(query);
        const float doubt = ((size + query.RESIDUAL) * train.RESIDUAL +
                             (query.RESIDUAL + error * size) * rounded_length(train) + query.MARGIN) * SLACK_ABOVE +
                            UNDERFLOW_SLACK;
        return (float2)(-score - doubt, -score + doubt);
    }
    const float norms = query.SQUARED_NORM + train.SQUARED_NORM;
    const float estimate = p.score == DOT ? norms - 2 * score : -score;
    const float doubt = (p.score == DOT ? error * norms : 2 * error * estimate) + 2 * UNDERFLOW_SLACK;
    float2 reach = (float2)(fmax(estimate - doubt, 0.0f), estimate + doubt);
    if (is_squared(p.metric)) reach = sqrt(reach);
    const float residuals = (query.RESIDUAL + query.MARGIN + train.RESIDUAL) * SLACK_ABOVE;
    return (float2)(reach.x * SLACK_BELOW - residuals, reach.y * SLACK_ABOVE + residuals);
}

float cut(float4 query, float4 train) {
    return query.x + train.x - query.y * train.y - query.z * train.z;
}

float4 query_cut_terms(Parameters p, float4 query, float threshold) {
    const float error = p.error + ROUNDING_SLACK;
    if (p.metric == INNER_PRODUCT) {
        const float size = rounded_length(query);
        const float doubt = query.MARGIN * SLACK_ABOVE + fabs(threshold) * ROUNDING_SLACK + UNDERFLOW_SLACK;
        return (float4)(-threshold - doubt, (size + query.RESIDUAL) * SLACK_ABOVE,
                        (query.RESIDUAL + error * size) * SLACK_ABOVE, 1);
    }
    const float reach = (threshold + query.RESIDUAL + query.MARGIN) * SLACK_ABOVE;
    if (p.score == DOT) {
        const float offset = (query.SQUARED_NORM * (1 - error) - reach * reach * SLACK_ABOVE) * 0.5f;
        return (float4)(offset - UNDERFLOW_SLACK, reach * SLACK_ABOVE, 0, 1);
    }
    const float stretch = 1 + error;
    if (!is_squared(p.metric)) return (float4)(-reach * stretch - UNDERFLOW_SLACK, stretch, 0, 1);
    return (float4)(-reach * reach * stretch - UNDERFLOW_SLACK, 2 * reach * stretch, 0, 1);
}

// The threshold of a query that is to be searched again without shortcuts.
#define SET_ASIDE (-INFINITY)

float4 terms_under(Parameters p, float4 query, float threshold) {
    return threshold == SET_ASIDE ? (float4)(INFINITY, 0, 0, 1) : query_cut_terms(p, query, threshold);
}

float4 train_cut_terms(Parameters p, float4 train) {
    const float error = p.error + ROUNDING_SLACK;
    if (p.metric == INNER_PRODUCT) return (float4)(0, train.RESIDUAL, rounded_length(train), 1);
    const float squared_residual = train.RESIDUAL * train.RESIDUAL;
    float offset = 0;
    if (p.score == DOT) {
        offset = (train.SQUARED_NORM * (1 - error) - squared_residual * SLACK_ABOVE) * 0.5f;
    } else if (is_squared(p.metric)) {
        offset = -squared_residual * (1 + error);
    }
    return (float4)(offset, train.RESIDUAL, 0, 1);
}

float4 weakest_terms(float4 a, float4 b) {
    return (float4)(fmin(a.x, b.x), fmax(a.yz, b.yz), 1);
}
