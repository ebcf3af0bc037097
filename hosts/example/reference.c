#include "example.h"

#include <math.h>

enum { GEMM_SAMPLES = 64 };

static int64_t columns(const matrix *of) {
    return of->view.shape[1];
}

static double at(const matrix *of, int64_t row, int64_t column) {
    int64_t index = row * columns(of) + column;
    switch (of->view.dtype) {
    case KD_I8: return ((const int8_t *)of->host)[index];
    case KD_I64: return (double)((const int64_t *)of->host)[index];
    default: return ((const float *)of->host)[index];
    }
}

/* A NaN counts as the worst error of all. */
static double worse(double worst, double got, double wanted, double magnitude) {
    double error = fabs(got - wanted) / magnitude;
    return isnan(error) ? INFINITY : fmax(worst, error);
}

/* Quantizing is specified in fp32, to the bit. */
double quantize_error(const step *of, int64_t row) {
    float largest = 0;
    for (int64_t i = 0; i < columns(of->x); i++)
        largest = fmaxf(largest, fabsf((float)at(of->x, row, i)));
    float scale = largest / 127, inverse = 1 / scale;
    double worst = worse(0, at(of->y_scale, row, 0), scale, scale);
    for (int64_t i = 0; i < columns(of->x); i++)
        worst = worse(worst, at(of->y, row, i), rintf((float)at(of->x, row, i) * inverse), 127);
    return worst;
}

double gemm_error(const step *of, int64_t row) {
    double worst = 0;
    for (int sample = 0; sample < GEMM_SAMPLES; sample++) {
        int64_t n = (columns(of->y) - 1) * sample / (GEMM_SAMPLES - 1);
        double sum = 0;
        for (int64_t k = 0; k < columns(of->x); k++)
            sum += at(of->x, row, k) * at(of->weights, n, k);
        double product = sum * at(of->x_scale, row, 0) * at(of->weight_scale, n, 0);
        double residual = of->residual ? at(of->residual, row, n) : 0;
        worst = worse(worst, at(of->y, row, n), product + residual, fabs(product) + fabs(residual) + 1e-30);
    }
    return worst;
}

double gelu_error(const step *of, int64_t row) {
    double worst = 0;
    for (int64_t i = 0; i < columns(of->x); i++) {
        double x = at(of->x, row, i), wanted = x * erfc(-x / sqrt(2)) / 2 * at(of->gate, row, i);
        worst = worse(worst, at(of->y, row, i), wanted, fabs(wanted) + 1e-30);
    }
    return worst;
}

double softmax_error(const step *of, int64_t row) {
    double sum = 0, worst = 0;
    for (int64_t i = 0; i < columns(of->x); i++)
        sum += exp(at(of->x, row, i));
    for (int64_t i = 0; i < columns(of->x); i++) {
        double wanted = exp(at(of->x, row, i)) / sum;
        worst = worse(worst, at(of->y, row, i), wanted, wanted);
    }
    return worst;
}

double argmax_error(const step *of, int64_t row) {
    int64_t best = 0;
    for (int64_t i = 1; i < columns(of->x); i++)
        if (at(of->x, row, i) > at(of->x, row, best))
            best = i;
    return at(of->index, row, 0) != (double)best || at(of->y, row, 0) != at(of->x, row, best);
}
