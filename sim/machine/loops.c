// Finds the main loop in the edges that waves took. Addresses alone would mislead: the compiler moves cold
// code out of loops and jumps back from it.
#include "machine/tally.h"

#include <stdlib.h>

typedef struct node {
    uint32_t first_edge; // into it, as 2 * source + slot + 1; 0 ends the list
    uint32_t next_edge[2];
    uint32_t visit;
    uint32_t header; // of the smallest loop found around it
    uint32_t loop_size;
    uint64_t own_instructions; // of the loop that it heads
} node;

typedef struct graph {
    node *nodes;
    uint32_t *body;
    uint32_t visit;
} graph;

static uint32_t edge_source(uint32_t edge) {
    return (edge - 1) / 2;
}

static uint32_t edge_after(const graph *flow, uint32_t edge) {
    return flow->nodes[edge_source(edge)].next_edge[(edge - 1) % 2];
}

static uint32_t enlist(graph *flow, uint32_t size, uint32_t site) {
    if (flow->nodes[site].visit == flow->visit)
        return size;
    flow->nodes[site].visit = flow->visit;
    flow->body[size] = site;
    return size + 1;
}

// Extends the body by all that reaches `latch` without passing the header. If the launch itself does, the
// edge from the latch closes no loop, and the body stays as it was.
static uint32_t add_latch(graph *flow, uint32_t size, uint32_t latch) {
    uint32_t grown = enlist(flow, size, latch);
    for (uint32_t i = size; i < grown; i++) {
        if (flow->body[i] == 0) {
            while (grown > size)
                flow->nodes[flow->body[--grown]].visit = 0;
            break;
        }
        for (uint32_t edge = flow->nodes[flow->body[i]].first_edge; edge; edge = edge_after(flow, edge))
            grown = enlist(flow, grown, edge_source(edge));
    }
    return grown;
}

// Leaves the header's loop in flow->body and returns its size, or 0 if it heads none.
static uint32_t collect_loop(graph *flow, uint32_t header) {
    const uint32_t first = flow->nodes[header].first_edge;
    if (!first || !edge_after(flow, first))
        return 0;
    flow->visit++;
    uint32_t size = enlist(flow, 0, header);
    for (uint32_t edge = first; edge; edge = edge_after(flow, edge))
        size = add_latch(flow, size, edge_source(edge));
    return size > 1 ? size : 0;
}

static void link_edges(graph *flow, const sim_site *sites, uint32_t count) {
    for (uint32_t site = 0; site < count; site++) {
        for (uint32_t slot = 0; slot < 2 && sites[site].successors[slot]; slot++) {
            node *target = &flow->nodes[sites[site].successors[slot]];
            flow->nodes[site].next_edge[slot] = target->first_edge;
            target->first_edge = (2 * site) + slot + 1;
        }
    }
}

static uint32_t busiest_header(graph *flow, const sim_site *sites, uint32_t count) {
    node *nodes = flow->nodes;
    for (uint32_t header = 1; header < count; header++) {
        const uint32_t size = collect_loop(flow, header);
        for (uint32_t i = 0; i < size; i++) {
            node *member = &nodes[flow->body[i]];
            if (!member->header || size < member->loop_size) {
                member->header = header;
                member->loop_size = size;
            }
        }
    }
    uint32_t busiest = 0;
    for (uint32_t site = 1; site < count; site++) {
        const uint32_t header = nodes[site].header;
        if (header)
            nodes[header].own_instructions += sim_work_instructions(&sites[site].work);
        if (nodes[header].own_instructions > nodes[busiest].own_instructions)
            busiest = header;
    }
    return busiest;
}

void sim_find_main_loop(const sim_site *sites, uint32_t count, bool *in_loop) {
    graph flow = {calloc(count, sizeof *flow.nodes), calloc(count, sizeof *flow.body), 0};
    if (flow.nodes && flow.body) {
        link_edges(&flow, sites, count);
        for (uint32_t size = collect_loop(&flow, busiest_header(&flow, sites, count)); size; size--)
            in_loop[flow.body[size - 1]] = true;
    }
    free(flow.nodes);
    free(flow.body);
}
