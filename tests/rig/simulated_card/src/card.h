/* The simulated card: its figures, and the ledger that its processes share with the meter. See docs/simulated-card.md. */
#pragma once
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

typedef int64_t Time; /* nanoseconds on the monotonic clock */
#define US 1000LL
#define MS 1000000LL
#define MIB (1LL << 20)

#define CARD_NAME "NVIDIA GeForce RTX 4090"
#define CARD_PCI "0000:01:00.0"
enum { CC_MAJOR = 8, CC_MINOR = 9, SMS = 128, IDLE_W = 20, AWAKE_W = 65, LIMIT_W = 450, DRIVER_VERSION = 13020 };
/* Rates are per nanosecond, which is the same as GFLOP/s and GB/s. */
enum { FP64 = 1290, FP32 = 82600, TF32 = 82600, FP16 = 165200, MEMORY_RATE = 1008, PINNED_RATE = 24, PAGEABLE_RATE = 8 };
#define CONTEXT_BYTES (400 * MIB)

/* Work is booked ahead, into the slices of time in which it will run. The ring holds 11 minutes. */
#define SLICE (20 * MS)
enum { SLICES = 32768, CLIENTS = 32 };
typedef struct { int64_t number; float busy, effort, memory, sent, fetched; } Slice; /* 3 times, 2 byte counts */
typedef struct { _Atomic int pid; int64_t bytes; Time busy_until; Slice slices[SLICES]; } Client;

static inline Time now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000 * MS + t.tv_nsec;
}

static inline double setting(const char *name, double fallback) {
    const char *value = getenv(name);
    return value && *value ? atof(value) : fallback;
}

static inline int card_is_hidden(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && *visible != '0';
}

static inline int64_t card_bytes(void) { return setting("SIMGPU_MEMORY_MIB", 24564) * MIB; }

/* The ledger is an array of CLIENTS entries in the card's folder. NULL if there is no card. */
static inline Client *open_ledger(void) {
    char path[4096];
    const char *folder = getenv("SIMGPU_CARD");
    if (!folder) return NULL;
    snprintf(path, sizeof path, "%s/ledger", folder);
    int file = open(path, O_RDWR | O_CREAT, 0600);
    if (file < 0) return NULL;
    size_t size = CLIENTS * sizeof(Client);
    void *ledger = ftruncate(file, size) ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return ledger == MAP_FAILED ? NULL : ledger;
}
