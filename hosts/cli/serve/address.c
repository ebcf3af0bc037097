#include "serve/address.h"

#include "text.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Gives an errno, or 0. With SO_REUSEADDR, as in the server, a former run's connections do not count. */
static int try_to_bind(const struct addrinfo *address, bool may_share) {
    int probe = socket(address->ai_family, address->ai_socktype, address->ai_protocol);
    if (probe < 0)
        return errno;
    setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(probe, SOL_SOCKET, SO_REUSEPORT, &(int){may_share}, sizeof(int));
    int error = bind(probe, address->ai_addr, address->ai_addrlen) ? errno : 0;
    close(probe);
    return error;
}

/* A name may have several addresses. One that binds is enough, unless another already has a server. */
static int check_host(const char *host, const char *port, bool may_share) {
    struct addrinfo *addresses;
    int lookup = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (lookup)
        return fail("cannot listen on %s: %s", host, gai_strerror(lookup));
    bool binds = false;
    int error = 0;
    for (const struct addrinfo *next = addresses; next && error != EADDRINUSE; next = next->ai_next) {
        error = try_to_bind(next, may_share);
        binds |= !error;
    }
    freeaddrinfo(addresses);
    if (error == EADDRINUSE)
        return fail("port %s is in use on %s; stop the program that has it, or give another with --port",
                    port, host);
    return binds ? 0 : fail("cannot listen on %s, port %s: %s", host, port, strerror(error));
}

int check_address(const char *hosts, const char *port, bool may_share) {
    int64_t number;
    if (!parse_integer(port, &number) || number < 0 || number > UINT16_MAX)
        return fail_unknown("a port is a number up to %d, not '%s'", UINT16_MAX, port);
    if (!hosts[strspn(hosts, ", ")]) /* which some releases take for every interface */
        return fail_unknown("--host or LLAMA_ARG_HOST names no address");
    int status = 0;
    char *list = formatted("%s", hosts);
    for (char *rest = list, *host; !status && (host = strsep(&rest, ","));) {
        host += strspn(host, " ");
        if (*host && !ends_with(host, ".sock"))
            status = check_host(strsep(&host, " "), port, may_share);
    }
    free(list);
    return status;
}
