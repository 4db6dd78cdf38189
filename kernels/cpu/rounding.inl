// From float64 points to a filter's words, measuring what that loses.

void to_frame(std::span<double> values, const double* centre, double scale) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = (values[i] - centre[i]) * scale;
}

double largest_magnitude(std::span<const double> values) {
    DoubleVector largest = hn::Zero(doubles);
    for (size_t i = 0; i < values.size(); i += double_lanes) {
        largest = hn::Max(largest, hn::Abs(hn::LoadU(doubles, &values[i])));
    }
    return largest_lane(largest);
}

/// A RoundingMeter in each lane. Its margins do not depend on fused multiply-adds.
class VectorMeter {
public:
    explicit VectorMeter(Metric metric) : metric_(metric), lost_(hn::Zero(doubles)), squared_norm_(lost_) {}

    HWY_INLINE void add(DoubleVector coordinates, DoubleVector rounded) {
        const DoubleVector loss = hn::Abs(hn::Sub(coordinates, rounded));
        if (metric_ == Metric::chebyshev) {
            lost_ = hn::Max(lost_, loss);
        } else {
            lost_ = metric_ == Metric::manhattan ? hn::Add(lost_, loss) : hn::MulAdd(loss, loss, lost_);
        }
        squared_norm_ = hn::MulAdd(rounded, rounded, squared_norm_);
    }

    [[nodiscard]] HWY_INLINE RoundedRow finish(float scale) const {
        const double lost =
            metric_ == Metric::chebyshev ? largest_lane(lost_) : hn::GetLane(hn::SumOfLanes(doubles, lost_));
        return RoundingMeter{lost, hn::GetLane(hn::SumOfLanes(doubles, squared_norm_))}.finish(metric_,
                                                                                               scale);
    }

private:
    Metric metric_;
    DoubleVector lost_;
    DoubleVector squared_norm_;
};

RoundedRow round_to_float32(Metric metric, Side /*side*/, std::span<const double> coordinates,
                            uint32_t* words) {
    constexpr hn::Rebind<float, Doubles> narrow;
    constexpr hn::Rebind<uint32_t, Doubles> bits;
    const bool in_range = largest_magnitude(coordinates) <= max_coordinate;
    // Products of smaller coordinates would be subnormal, which is slow on many processors.
    const DoubleVector smallest = hn::Set(doubles, 0x1p-60);
    VectorMeter meter(metric);
    for (size_t i = 0; i < coordinates.size(); i += double_lanes) {
        const DoubleVector exact = hn::LoadU(doubles, &coordinates[i]);
        const DoubleVector kept =
            in_range ? hn::IfThenZeroElse(hn::Lt(hn::Abs(exact), smallest), exact) : hn::Zero(doubles);
        const auto rounded = hn::DemoteTo(narrow, kept);
        hn::StoreU(hn::BitCast(bits, rounded), bits, words + i);
        meter.add(exact, hn::PromoteTo(doubles, rounded));
    }
    return meter.finish(1);
}
