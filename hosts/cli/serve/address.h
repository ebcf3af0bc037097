/* Where the server is to listen. */
#ifndef KD_CLI_SERVE_ADDRESS_H
#define KD_CLI_SERVE_ADDRESS_H

#include "cli.h"

/* Fails if the port cannot be had on one of the hosts, a comma list. Unix sockets are left to llama-server.
 */
int check_address(const char *hosts, const char *port, bool may_share);

#endif
