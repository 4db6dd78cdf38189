#include "storage/input/fits/units.hpp"

#include <fitsio.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <mutex>
#include <optional>

#include "core/error.hpp"

namespace knn::fits {
namespace {

using enum Scalar::Kind;

void close_file(fitsfile* file) {
    int ignored = 0;
    fits_close_file(file, &ignored);
}

/// Of one value of a column, from the letter of its TFORM.
Scalar scalar_of_type(int type, int64_t bytes) {
    if (type == TLOGICAL) return {boolean, 1, false, Scalar::Coding::letter};
    if (type == TBYTE) return {unsigned_integer, 1};
    if (type == TSHORT || type == TLONG || type == TLONGLONG) return {signed_integer, bytes, true};
    if (type == TFLOAT || type == TDOUBLE) return {real, bytes, true};
    return {other, 0};
}

class Headers {
public:
    explicit Headers(const InputFile& file) : file_(file) {
        fitsfile* opened = nullptr;
        // Unlike fits_open_file(), this takes no part of the name for a filter or an address.
        fits_open_diskfile(&opened, file.path().c_str(), READONLY, &status_);
        check();
        fits_.reset(opened);
    }

    std::vector<Unit> read() {
        std::vector<Unit> units;
        LONGLONG end = 0;
        for (int number = 0, type = 0; fits_movabs_hdu(fits_.get(), number + 1, &type, &status_) == 0;
             ++number) {
            Unit unit = type == IMAGE_HDU ? image() : table(type == ASCII_TBL);
            LONGLONG start = 0;
            fits_get_hduaddrll(fits_.get(), nullptr, &start, &end, &status_);
            unit.number = number;
            unit.name = text_of("EXTNAME").value_or(std::to_string(number));
            unit.offset = start;
            check();
            // Some writers leave out the padding of the last block.
            auto bytes = static_cast<double>(unit.obstacle.empty() ? unit.cell_bytes : 0);
            for (const int64_t size : unit.shape) bytes *= static_cast<double>(size);
            if (!unit.shape.empty() && bytes > static_cast<double>(file_.stamp().bytes - start))
                throw cut_short();
            if (!unit.shape.empty()) units.push_back(std::move(unit));
        }
        // What follows the last unit may be anything but the start of another.
        std::string rest(std::clamp<int64_t>(file_.stamp().bytes - end, 0, 8), ' ');
        file_.read(end, std::ssize(rest), reinterpret_cast<std::byte*>(rest.data()));
        if (!rest.empty() && std::string_view("XTENSION").starts_with(rest)) throw cut_short();
        return units;
    }

private:
    [[nodiscard]] InputError cut_short() const {
        return InputError(fmt::format("{} is truncated or damaged. Copy or write it again.", file_.path()));
    }

    void check() const {
        if (status_ == 0) return;
        std::array<char, FLEN_STATUS> reason{};
        fits_get_errstatus(status_, reason.data());
        throw InputError(fmt::format("{} is truncated or damaged: {}. Copy or write it again.", file_.path(),
                                     reason.data()));
    }

    bool read_key(int type, const std::string& key, void* value) {
        int status = 0;
        fits_read_key(fits_.get(), type, key.c_str(), value, nullptr, &status);
        if (status_ == 0 && status != KEY_NO_EXIST && status != VALUE_UNDEFINED) status_ = status;
        return status == 0;
    }

    std::optional<std::string> text_of(const std::string& key) {
        std::array<char, FLEN_VALUE> value{};
        if (!read_key(TSTRING, key, value.data()) || value[0] == '\0') return std::nullopt;
        return value.data();
    }

    std::optional<double> number_of(const std::string& key) {
        double value = 0;
        return read_key(TDOUBLE, key, &value) ? std::optional(value) : std::nullopt;
    }

    /// Applies the keywords that say what a stored number means.
    void add_meaning(Field& field, const std::string& scale, const std::string& zero,
                     const std::string& null) {
        Scalar& scalar = field.scalar;
        if (scalar.kind == boolean) field.missing.marks = {2};
        if (!scalar.is_number() || scalar.kind == boolean) return;
        Packing& packing = field.packing;
        packing.scale = number_of(scale).value_or(1);
        packing.offset = number_of(zero).value_or(0);
        if (const std::optional<double> mark = scalar.kind == real ? std::nullopt : number_of(null))
            field.missing.marks = {*mark};
        // This is how FITS stores the integers of the other signedness.
        const double half =
            std::ldexp(scalar.kind == signed_integer ? 1 : -1, static_cast<int>(8 * scalar.bytes - 1));
        if (scalar.kind != real && packing.scale == 1 && packing.offset == half) {
            scalar.kind = scalar.kind == signed_integer ? unsigned_integer : signed_integer;
            scalar.coding = Scalar::Coding::biased;
            for (double& mark : field.missing.marks) mark += half;
            packing.offset = 0;
        }
        packing.scaled = packing.scale != 1 || packing.offset != 0;
    }

    Unit image() {
        int bits = 0;
        int rank = 0;
        std::array<LONGLONG, 8> sizes{};
        fits_get_img_paramll(fits_.get(), sizes.size(), &bits, &rank, sizes.data(), &status_);
        Unit unit{.shape = {sizes.rend() - std::clamp<int>(rank, 0, sizes.size()), sizes.rend()},
                  .cell_bytes = std::abs(bits) / 8};
        const Scalar::Kind kind = bits < 0 ? real : bits == 8 ? unsigned_integer : signed_integer;
        Field& field = unit.fields.emplace_back(Field{"", {kind, unit.cell_bytes, bits != 8}});
        add_meaning(field, "BSCALE", "BZERO", "BLANK");
        // As astropy gives them.
        field.packing.in_float32 = bits == 8 || bits == 16 || bits == -32;
        if (fits_is_compressed_image(fits_.get(), &status_) != 0)
            unit.obstacle = "is a compressed image. Unpack the file with funpack";
        return unit;
    }

    Unit table(bool is_text) {
        LONGLONG rows = 0;
        int columns = 0;
        fits_get_num_rowsll(fits_.get(), &rows, &status_);
        fits_get_num_cols(fits_.get(), &columns, &status_);
        check();
        Unit unit{.is_table = true, .shape = {rows}, .cell_bytes = fits_->Fptr->rowlength};
        if (is_text)
            unit.obstacle = "is an ASCII table. Save it as a binary one, as astropy's Table.write does";
        for (int column = 1; column <= columns; ++column) {
            int type = 0;
            LONGLONG count = 0;
            LONGLONG bytes = 0;
            fits_get_coltypell(fits_.get(), column, &type, &count, &bytes, &status_);
            const auto key = [&](const char* start) { return start + std::to_string(column); };
            Field field{text_of(key("TTYPE")).value_or(key("col")), scalar_of_type(type, bytes),
                        fits_->Fptr->tableptr[column - 1].tbcol, count};
            if (type == TSTRING && count > 0) field.scalar = {text, count, false, Scalar::Coding::spaced};
            if (!field.scalar.is_number()) field.count = 1;
            add_meaning(field, key("TSCAL"), key("TZERO"), key("TNULL"));
            if (!is_text && field.offset + field.count * field.scalar.bytes > unit.cell_bytes)
                throw cut_short();
            unit.fields.push_back(std::move(field));
        }
        if (columns == 0) unit.shape.clear();
        return unit;
    }

    const InputFile& file_;
    std::unique_ptr<fitsfile, void (*)(fitsfile*)> fits_{nullptr, close_file};
    /// Once it is set, cfitsio's calls do nothing.
    int status_ = 0;
};

}  // namespace

std::vector<Unit> read_units(const InputFile& file) {
    // Not every build of the library is thread-safe.
    static std::mutex library;
    const std::lock_guard lock(library);
    return Headers(file).read();
}

}  // namespace knn::fits
