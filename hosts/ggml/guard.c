#include "guard.h"

#include <ggml-backend-impl.h>
#include <ggml-impl.h>

/* A short hash may have any length, and "-dirty" after it. A tree without git's files has none. */
static bool same_commit(const char *ours, const char *theirs) {
    if (!strcmp(ours, "unknown") || !strcmp(theirs, "unknown"))
        return true;
    size_t our_length = strlen(ours), their_length = strcspn(theirs, "-");
    return !strncmp(ours, theirs, our_length < their_length ? our_length : their_length);
}

/* Each of these functions reads the field that follows a table of slots, so it finds the marker only if the
 * table has the length we know. The slack keeps a longer struct's read inside the probe. */
#define FINDS_FIELD(type, field, function, found)    \
    do {                                             \
        struct {                                     \
            struct type probe;                       \
            void *slack[64];                         \
        } padded = {0};                              \
        padded.probe.field = (void *)padded.slack;   \
        void *answer = function(&padded.probe);      \
        (found) = (found) && answer == padded.slack; \
    } while (0)

static bool same_structs(void) {
    bool same = ggml_tensor_overhead() == sizeof(struct ggml_tensor) + 4 * sizeof(size_t);
    FINDS_FIELD(ggml_backend, device, ggml_backend_get_device, same);
    FINDS_FIELD(ggml_backend_device, reg, ggml_backend_dev_backend_reg, same);
    FINDS_FIELD(ggml_backend_buffer, buft, ggml_backend_buffer_get_type, same);
    FINDS_FIELD(ggml_backend_buffer_type, device, ggml_backend_buft_get_device, same);
    return same;
}

/* The first and the last that we use of each list: an insertion before or between them shows. Asking in
 * rising order stops before the end of a list that is shorter than ours. */
static bool same_numbers(void) {
#define NAMED(function, prefix, name) (!strcmp(function(prefix##name), #name))
    return NAMED(ggml_op_name, GGML_OP_, ADD) && NAMED(ggml_op_name, GGML_OP_, MUL_MAT) &&
           NAMED(ggml_op_name, GGML_OP_, ROPE) && NAMED(ggml_op_name, GGML_OP_, FILL) &&
           NAMED(ggml_op_name, GGML_OP_, UNARY) && NAMED(ggml_op_name, GGML_OP_, GLU) &&
           NAMED(ggml_unary_op_name, GGML_UNARY_OP_, GELU) &&
           NAMED(ggml_unary_op_name, GGML_UNARY_OP_, GELU_ERF) &&
           NAMED(ggml_glu_op_name, GGML_GLU_OP_, GEGLU_QUICK);
#undef NAMED
}

static const char *difference(void) {
    /* A development build's version ends in a suffix such as "-dev". */
    size_t length = strcspn(ggml_version(), "-");
    if (length != strlen(KD_GGML_VERSION) || strncmp(ggml_version(), KD_GGML_VERSION, length) != 0)
        return "version";
    if (!same_commit(KD_GGML_COMMIT, ggml_commit()))
        return "commit";
    if (!same_structs())
        return "layout of structs";
    return same_numbers() ? NULL : "numbering of ops";
}

bool ggml_is_ours(void) {
    const char *differs = difference();
    if (differs)
        GGML_LOG_ERROR("kerndial: built for ggml %s (%s), but this program's ggml %s (%s) has another %s; "
                       "`kerndial serve` gives the command that builds a backend for it\n",
                       KD_GGML_VERSION, KD_GGML_COMMIT, ggml_version(), ggml_commit(), differs);
    return !differs;
}
