/* kerndial run: carries .npy files to the device, calls one op, and writes its outputs. */
#include "atomic_file.h"
#include "files.h"
#include "npy.h"
#include "run/request.h"

#include <conformance/number.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A NaN in every floating type, and an integer that stands out. */
enum { FLOAT_POISON = 0xff, INTEGER_POISON = 0x7f };

typedef struct operand {
    npy_array array; /* its tensor points to the device */
    blob host;       /* the file that was read, or the data to write */
    bool written;
    atomic_file file;
} operand;

typedef struct replay {
    session *on;
    request asked;
    operand operands[MAX_FIELDS]; /* by field */
} replay;

static int allocate(const session *on, npy_array *array) {
    return array->data_bytes ? checked(api->allocate(on->context, array->data_bytes, &array->tensor.data))
                             : 0;
}

static int load(const session *on, const char *key, const char *path, operand *tensor) {
    npy_array *array = &tensor->array;
    npy_error error;
    TRY(read_file(path, on->device.memory_bytes, &tensor->host));
    if (!npy_parse(tensor->host.bytes, tensor->host.size, array, &error))
        return fail("%s=%s: %s", key, path, error.text);
    char *data = tensor->host.bytes + array->data_offset;
    npy_make_little_endian(array, data);
    TRY(allocate(on, array));
    if (!array->data_bytes)
        return 0;
    return checked(api->copy(on->context, array->tensor.data, data, array->data_bytes, on->call.stream));
}

/* NumPy has no 4-bit type, so such weights come as bytes that hold two each. */
static int unpack_view(npy_array *weights) {
    kd_tensor *tensor = &weights->tensor;
    if (kd_dtype_bits(tensor->dtype) != 8 || weights->fortran_order || !tensor->rank)
        return fail("with weights=i4, b must be int8 or uint8 [N, K / 2] in C order");
    tensor->dtype = KD_I4;
    tensor->shape[tensor->rank - 1] *= 2;
    for (int axis = 0; axis < tensor->rank - 1; axis++)
        tensor->strides[axis] *= 2;
    return 0;
}

static void describe(text *to, const kd_tensor *tensor) {
    text_add(to, "%s [", kd_dtype_names[tensor->dtype]);
    for (int axis = 0; axis < tensor->rank; axis++)
        text_add(to, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    text_add(to, "]");
}

static int load_old(const replay *job, const char *key, operand *output) {
    const kd_tensor wanted = output->array.tensor, *old = &output->array.tensor;
    TRY(load(job->on, "old", job->asked.old, output));
    if (old->dtype == wanted.dtype && old->rank == wanted.rank &&
        !memcmp(old->shape, wanted.shape, (size_t)old->rank * sizeof *old->shape))
        return 0;
    text message = {0};
    describe(&message, old);
    text_add(&message, ", but %s is ", key);
    describe(&message, &wanted);
    warn("old=%s is %s%s", job->asked.old, message.chars,
         old->dtype == wanted.dtype ? "" : "; out= sets its type");
    text_free(&message);
    return EXIT_FAILED;
}

static int load_table(const replay *job, operand *table) {
    const request *asked = &job->asked;
    if (!asked->old)
        return fail("%s needs old=FILE, which it writes into", asked->op->name);
    TRY(load(job->on, "old", asked->old, table));
    int32_t dtype = table->array.tensor.dtype;
    if (asked->out != DEFAULT_DTYPE && asked->out != dtype)
        return fail("out=%s, but %s writes into old=%s, which is %s", kd_dtype_names[asked->out],
                    asked->op->name, asked->old, kd_dtype_names[dtype]);
    return 0;
}

static int make_output(const replay *job, const field *member, bool is_main, operand *output) {
    const session *on = job->on;
    if (member->shaped_by_old)
        return load_table(job, output);
    kd_tensor *tensor = &output->array.tensor;
    *tensor = job->operands[0].array.tensor;
    tensor->data = NULL;
    if (member->shape)
        member->shape(job->asked.args, tensor);
    if (is_main && job->asked.out != DEFAULT_DTYPE)
        tensor->dtype = job->asked.out;
    if (is_main && job->asked.old)
        return load_old(job, member->key, output);

    if (!npy_lay_out(&output->array))
        return fail("%s is too large: its size overflows 63 bits", member->key);
    TRY(allocate(on, &output->array));
    if (!output->array.data_bytes)
        return 0;
    uint8_t poison = kd_is_floating(tensor->dtype) ? FLOAT_POISON : INTEGER_POISON;
    return checked(api->fill(on->context, tensor->data, poison, output->array.data_bytes, on->call.stream));
}

static int make_tensors(replay *job) {
    request *asked = &job->asked;
    const field *fields = asked->op->fields;
    for (int i = 0; fields[i].key; i++) {
        operand *tensor = &job->operands[i];
        if (fields[i].kind > FIELD_OUTPUT || !asked->values[i])
            continue;
        set_field(asked, &fields[i], (const void *)&(const kd_tensor *){&tensor->array.tensor},
                  sizeof(kd_tensor *));
        tensor->written =
            fields[i].kind == FIELD_OUTPUT && !(fields[i].is_given && fields[i].is_given(asked->args));
        if (!tensor->written)
            TRY(load(job->on, fields[i].key, asked->values[i], tensor));
        if (asked->packed_weights && !strcmp(fields[i].key, "b"))
            TRY(unpack_view(&tensor->array));
    }
    TRY(resolve_axes(asked, job->operands[0].array.tensor.rank));
    for (int i = 0, outputs = 0; fields[i].key; i++)
        if (job->operands[i].written)
            TRY(make_output(job, &fields[i], outputs++ == 0, &job->operands[i]));
    return 0;
}

/* A dry run says how much of the workspace the kernel uses, and that much is poisoned. */
static int call_op(const replay *job, kd_choice *choice) {
    const session *on = job->on;
    kd_call call = forcing(on->call, &job->asked.forced);
    call.choice = choice;
    call.flags = KD_CALL_DRY_RUN;
    TRY(checked(job->asked.op->call(on->context, job->asked.args, &call)));
    if (choice->workspace_bytes)
        TRY(checked(
            api->fill(on->context, call.workspace, FLOAT_POISON, choice->workspace_bytes, call.stream)));
    call.flags = 0;
    TRY(checked(job->asked.op->call(on->context, job->asked.args, &call)));
    return checked(api->stream_synchronize(on->context, call.stream));
}

static int write_output(const session *on, const char *path, operand *output) {
    size_t bytes = output->array.data_bytes;
    output->host.bytes = resize(output->host.bytes, bytes, 1);
    if (bytes)
        TRY(checked(
            api->copy(on->context, output->host.bytes, output->array.tensor.data, bytes, on->call.stream)));
    TRY(checked(api->stream_synchronize(on->context, on->call.stream)));

    char header[NPY_HEADER_LIMIT];
    TRY(atomic_open(&output->file, path));
    fwrite(header, 1, npy_format_header(&output->array, header), output->file.stream);
    fwrite(output->host.bytes, 1, bytes, output->file.stream);
    return atomic_close(&output->file);
}

static int write_outputs(replay *job) {
    const field *fields = job->asked.op->fields;
    for (int i = 0; fields[i].key; i++) {
        if (!job->operands[i].written)
            continue;
        TRY(write_output(job->on, job->asked.values[i], &job->operands[i]));
        const atomic_file *file = &job->operands[i].file;
        for (int earlier = 0; file->temporary[0] && earlier < i; earlier++)
            if (!strcmp(job->operands[earlier].file.destination, file->destination))
                return fail("%s and %s name the same file", fields[earlier].key, fields[i].key);
    }
    return 0;
}

static int carry_out(replay *job, const command_line *line) {
    kd_choice choice = {.size = sizeof choice};
    TRY(parse_request(job->on, line, &job->asked));
    TRY(session_prepare_calls(job->on));
    TRY(make_tensors(job));
    TRY(call_op(job, &choice));
    TRY(write_outputs(job));

    printf("kernel: %s\n", choice.kernel);
    if (choice.params[0])
        printf("params: %s\n", choice.params);
    TRY(flush_output());
    atomic_file *files[MAX_FIELDS];
    for (int i = 0; i < MAX_FIELDS; i++)
        files[i] = &job->operands[i].file;
    return atomic_commit(files, MAX_FIELDS);
}

static int run(session *on, const command_line *line) {
    replay job = {.on = on};
    int status = carry_out(&job, line);
    if (on->call.stream)
        api->stream_synchronize(on->context, on->call.stream); /* a copy may still read host memory */
    for (int i = 0; i < MAX_FIELDS; i++) {
        operand *tensor = &job.operands[i];
        atomic_discard(&tensor->file);
        free(tensor->host.bytes);
        if (tensor->array.tensor.data)
            api->release(on->context, tensor->array.tensor.data);
    }
    free(job.asked.args);
    return status;
}

const command run_command = {
    .name = "run",
    .summary = "run one op on .npy files",
    .operands = "OP KEY=VALUE...",
    .flags = WITH(DEVICE) | WITH(CONFIG),
    .help =
        "Runs one op on tensors in .npy files (C or Fortran order; bf16 as uint16), writes its outputs, and\n"
        "prints the kernel. Outputs start as NaN, or as 0x7f bytes. A failure writes no file.\n"
        "\n"
        "  kerndial run softmax x=in.npy y=out.npy axes=1 algo=log\n"
        "  kerndial run gemm_i8 a=a.npy b=b.npy b_scale=s.npy c=c.npy out=f16 kernel=generic\n"
        "\n"
        "keys of every op:\n"
        "  out=TYPE     f32, f16, bf16, i8 or i32, for the main output; the input's, or f32 for a GEMM\n"
        "  old=FILE     what the main output holds beforehand, for beta\n"
        "  kernel=NAME  bypass the rules; its parameters are then keys too, as split_k=4\n"
        "\n"
        "quantize writes scale and zero, or reads them with given=1. With weights=i4, gemm_i8 takes b as\n"
        "bytes [N, K / 2]. scatter writes into old=. For rope, dims=0 is the whole row and base=0 is 10000.\n"
        "\n"
        "keys of each op, with optional tensors in brackets and defaults first:\n",
    .print_more_help = print_runnable_ops,
    .run_in_session = run,
};
