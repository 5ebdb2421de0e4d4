/* Keeps the card's time for one process, and books it in the ledger. */
#include "timeline.h"
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { QUEUE = 1024 };
#define KERNEL_FLOOR (2 * US)  /* the card's time for an empty kernel */
#define LATENCY (4 * US)       /* from a launch to its start on an idle card */
#define MATH_EFFICIENCY 0.6    /* shares of the peak rates that large kernels reach */
#define MEMORY_EFFICIENCY 0.85

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Client *ledger, *_Atomic self;
static Stream default_stream;
static Time engines[3], queue[QUEUE]; /* when each engine is free, and when the latest launches end */
static unsigned launches;
static double speed;
static int sleeps, blocking, copies_count;

static void create_context(void) {
    speed = setting("SIMGPU_SPEED", 1);
    sleeps = setting("SIMGPU_SLEEP", 0);
    copies_count = setting("SIMGPU_COPIES_COUNT", 1);
    blocking = setting("CUDA_LAUNCH_BLOCKING", 0);
    ledger = open_ledger();
    for (int i = 0; ledger && i < CLIENTS; i++) {
        int vacant = 0;
        if (!atomic_compare_exchange_strong(&ledger[i].pid, &vacant, getpid())) continue;
        ledger[i].bytes = CONTEXT_BYTES;
        self = &ledger[i];
        return;
    }
    fputs("simgpu: there is no card, or it has too many processes. Start it with `python -m tests.rig.suite run`.\n", stderr);
    abort();
}

Client *context(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_context);
    return self;
}

int has_context(void) { return self != NULL; }

int64_t free_bytes(void) {
    int64_t left = card_bytes();
    context();
    for (int i = 0; i < CLIENTS; i++) left -= ledger[i].bytes;
    return left > 0 ? left : 0;
}

/* Handles 0, 1 and 2 are CUDA's names for the default stream. */
Stream *stream_of(void *handle) { return (uintptr_t)handle > 2 ? handle : &default_stream; }

static Time later(Time a, Time b) { return a > b ? a : b; }

Time all_done(void) { return later(engines[COMPUTE], later(engines[TO_CARD], engines[TO_HOST])); }

void use_cpu(Time duration) { for (Time end = now() + duration; now() < end;) {} }

void wait_until(Time end) {
    struct timespec t = {end / (1000 * MS), end % (1000 * MS)};
    while (now() < end)
        if (sleeps) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &t, NULL);
}

/* Adds `rates`, which are per nanosecond, to each slice between the two times. */
static void book(Time start, Time end, Slice rates) {
    while (start < end) {
        int64_t number = start / SLICE;
        Time stop = end < (number + 1) * SLICE ? end : (number + 1) * SLICE, length = stop - start;
        Slice *s = &self->slices[number % SLICES];
        if (s->number != number) *s = (Slice){.number = number};
        s->busy += rates.busy * length, s->effort += rates.effort * length, s->memory += rates.memory * length;
        s->sent += rates.sent * length, s->fetched += rates.fetched * length;
        start = stop;
    }
}

/* Puts work behind what its stream and its engine already have, and returns when it will end. */
static Time enqueue(void *handle, Engine engine, Time duration, Slice rates) {
    wait_until(queue[launches % QUEUE]); /* a full queue holds the caller */
    pthread_mutex_lock(&mutex);
    Stream *stream = stream_of(handle);
    Time start = later(now() + LATENCY, later(stream->done, engines[engine])), end = start + duration;
    stream->done = engines[engine] = queue[launches++ % QUEUE] = end;
    if (engine == COMPUTE) self->busy_until = end;
    book(start, end, rates);
    pthread_mutex_unlock(&mutex);
    if (blocking) wait_until(end);
    return end;
}

/* Processes take turns on the card. This stands for it: work is stretched by how many have some queued. */
static int sharers(void) {
    int count = 1;
    Time present = now();
    for (int i = 0; i < CLIENTS; i++) count += &ledger[i] != self && ledger[i].busy_until > present;
    return count;
}

void launch(void *stream, Work work, Time cpu) {
    context();
    use_cpu(cpu);
    double math = work.rate ? work.flops / (work.rate * MATH_EFFICIENCY * speed) : 0;
    double memory = work.bytes / (MEMORY_RATE * MEMORY_EFFICIENCY * speed);
    int share = sharers();
    double duration = (KERNEL_FLOOR + work.idling + fmax(math, memory)) * share;
    double effort = fmax(math * 0.95, memory * 0.7); /* arithmetic draws more power than moving data does */
    enqueue(stream, COMPUTE, duration, (Slice){.busy = 1.0 / share, .effort = effort / duration, .memory = memory / duration});
}

Time transfer(void *stream, Engine way, size_t bytes, double rate) {
    context();
    use_cpu(3 * US);
    double duration = KERNEL_FLOOR + bytes / rate, flow = bytes / duration;
    /* The card counts as busy only while the link is, and not while the CPU stages pageable memory. */
    double busy = copies_count * (KERNEL_FLOOR + (double)bytes / PINNED_RATE) / duration;
    return enqueue(stream, way, duration, (Slice){.busy = busy, .sent = way == TO_CARD ? flow : 0, .fetched = way == TO_HOST ? flow : 0});
}

/* A small product cannot fill the card: it takes one tile of 64 x 64 for each SM, and a long k can be split. */
Work matrix_product(double m, double n, double k, double batch, double rate, int element_size) {
    double tiles = ceil(m / 64) * ceil(n / 64) * batch * ceil(k / 256);
    return (Work){2 * m * n * k * batch, rate * fmin(1, tiles / SMS), (m * k + k * n + m * n) * batch * element_size};
}
