/* What the commands share. A function that returns int gives an exit status, and has already said why it
 * failed. */
#ifndef KD_CLI_H
#define KD_CLI_H

#include <kerndial/kerndial.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#define TRY(step)                   \
    do {                            \
        const int status_ = (step); \
        if (status_)                \
            return status_;         \
    } while (0)

enum { EXIT_FAILED = 1, EXIT_UNKNOWN = 2 /* no such command, flag, key or value */ };

/* ---- The command line ---- */

typedef enum flag {
    FLAG_DEVICE,
    FLAG_ARCH,
    FLAG_CONFIG,
    FLAG_TRACE,
    FLAG_MODEL,
    FLAG_TOKENS,
    FLAG_OUTPUT,
    FLAG_BUDGET,
    FLAG_ALL,
    FLAG_SAMPLE,
    FLAG_PREDICT,
    FLAG_QUICK,
    FLAG_LONG,
    FLAG_OP,
    FLAG_KERNEL,
    FLAG_SEED,
    FLAG_CASES,
    FLAG_REPLAY,
    FLAG_JSON,
    FLAG_HELP,
    FLAG_VERSION,
    FLAG_COUNT
} flag;

#define WITH(name) (1u << FLAG_##name)

typedef struct command_line {
    const char *flags[FLAG_COUNT]; /* NULL if absent; "" for one that takes no value */
    char **words;
    int word_count;
} command_line;

typedef struct session session;

typedef struct command {
    const char *name, *summary;
    const char *operands;       /* NULL if it takes none */
    bool ends_flags_at_operand; /* as those that follow are another program's */
    unsigned flags;
    const char *help;
    void (*print_more_help)(void); /* optional */
    /* One of these. A session is on what --device or --arch, and --config name. */
    int (*run)(const command_line *line);
    int (*run_in_session)(session *on, const command_line *line);
} command;

/* arguments[0] is the command's name. The operands are moved to follow it. */
int parse_command_line(const command *chosen, int count, char **arguments, command_line *line);
void print_command_help(const command *chosen);

/* Leaves *value as it is if the flag is absent. */
int number_flag(const command_line *line, flag which, int64_t minimum, int64_t *value);

/* ---- Messages ---- */

PRINTF_LIKE(1) void warn(const char *format, ...);

#define fail(...) (warn(__VA_ARGS__), EXIT_FAILED)
#define fail_unknown(...) (warn(__VA_ARGS__), EXIT_UNKNOWN)

/* While it is not NULL, messages open with this, as "file:line". It is borrowed. */
void set_message_place(const char *place);

/* A kd_log_fn. It leaves out errors, which also come back as the call's message. */
void print_warning(void *user, int32_t level, const char *message);

int flush_output(void);

/* These turn the status of a call into the plugin, or into the conformance library, into an exit status. */
int checked(kd_status status);
int conformance_checked(kd_status status);

/* ---- The plugin ---- */

extern const kd_api *api;

/* The path of one of kerndial's own files: beside this program, or among the installed libraries. */
bool find_nearby(const char *name, char path[PATH_MAX]);

int open_plugin(void);
void close_plugin(void);

/* A context and, unless its card is absent, a stream to run ops on. */
struct session {
    kd_context *context;
    kd_device_info device;
    kd_call call; /* with the stream and a whole workspace, after session_prepare_calls */
};

int with_session(const command_line *line, int (*body)(session *on, const command_line *line));
int session_prepare_calls(session *on);

#endif
