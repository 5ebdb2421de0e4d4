/* A stand-in for the NVIDIA management library, for tests on machines without a GPU.
 * Every answer comes from the text file named by FAKE_GPU_STATE: see docs/testing.md. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#ifdef _WIN32
#include <windows.h>
#define EXPORT __declspec(dllexport)
static SRWLOCK mutex = SRWLOCK_INIT;
static void lock(void) { AcquireSRWLockExclusive(&mutex); }
static void unlock(void) { ReleaseSRWLockExclusive(&mutex); }
static void hang(long ms) { Sleep((DWORD)ms); }
#else
#include <pthread.h>
#include <time.h>
#define EXPORT
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }
static void hang(long ms) { /* like a stuck driver call, it is not cut short by a handled signal */
    struct timespec left = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&left, &left)) {}
}
#endif

typedef unsigned int u32;
typedef unsigned long long u64;
typedef uintptr_t Device; /* GPU index + 1; 0 is "no device" */
enum { OK, UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NOT_FOUND = 6, INSUFFICIENT_SIZE,
       DRIVER_NOT_LOADED = 9, TIMEOUT = 10, GPU_IS_LOST = 15, VERSION_MISMATCH = 18, ARGUMENT_VERSION_MISMATCH = 25 };
enum { NA = -1, MIB = 1 << 20, TEXT = 96, SAMPLE_SLOTS = 100 };
typedef struct { char legacy_id[16]; u32 domain, bus, device, device_id, subsystem_id; char id[32]; } Pci;
typedef struct { u64 total, free, used; } Memory1;
typedef struct { u32 version; u64 total, reserved, free, used; } Memory2;
typedef struct { u32 pid; u64 memory; } Process1;
typedef struct { u32 pid; u64 memory; u32 gpu_instance, compute_instance; } Process2;
typedef struct { u32 pid; u64 time; u32 sm, memory, encoder, decoder; } ProcessSample;
typedef struct { u64 time; union { u32 value; u64 widest; }; } Sample;
typedef struct { u32 version, sensor, degrees; } Temperature;

/* ---- The state file: a list of lines, each "kind key=value key=value ..." ---- */
typedef struct { char kind; Device gpu; const char *text; } Line; /* kind: the first letter */
static struct { char *raw, *split; Line *lines; u32 count, gpus; } state;
static int users; /* nvmlInit calls not yet matched by nvmlShutdown */
#define EACH(l, k) for (const Line *l = state.lines; l != state.lines + state.count; l++) if (l->kind == (k))

/* Compares contents, not mtime, so no quick rewrite is missed. A missing or empty file changes nothing. */
static void reload(void) {
    const char *path = getenv("FAKE_GPU_STATE");
    FILE *file = path ? fopen(path, "rb") : NULL;
    if (!file) return;
    char *raw = NULL;
    size_t size = 0, got, chunk = 16384, rows = 1;
    do {
        if (!(raw = realloc(raw, size + chunk + 1))) abort();
        size += got = fread(raw + size, 1, chunk, file);
    } while (got == chunk);
    fclose(file);
    raw[size] = 0;
    if (!size || (state.raw && !strcmp(raw, state.raw))) { free(raw); return; }
    for (char *c = raw; *c; c++) rows += *c == '\n';
    free(state.raw), free(state.split), free(state.lines);
    state.raw = raw, state.count = state.gpus = 0;
    if (!(state.split = strdup(raw)) || !(state.lines = calloc(rows, sizeof(Line)))) abort();
    for (char *row = state.split, *next; row; row = next) {
        if ((next = strchr(row, '\n'))) *next++ = 0;
        row[strcspn(row, "#\r")] = 0;
        row += strspn(row, " \t");
        if (!strncmp(row, "gpu", 3)) state.gpus++;
        else if (strncmp(row, "system", 6) && strncmp(row, "proc", 4) && strncmp(row, "fault", 5)) {
            if (*row) fprintf(stderr, "fake NVML: ignoring unknown line: %s\n", row);
            continue;
        }
        state.lines[state.count++] = (Line){*row, state.gpus, row};
    }
}

static const char *find(const char *line, const char *key) {
    size_t n = strlen(key);
    for (int quoted = 0; *line; quoted ^= *line++ == '"')
        if (!quoted && (*line == ' ' || *line == '\t') && !strncmp(line + 1, key, n) && line[n + 1] == '=')
            return line + n + 2;
    return NULL;
}
static double number(const char *line, const char *key, double fallback) {
    const char *v = find(line, key);
    return !v ? fallback : !strncmp(v, "na", 2) ? NA : strtod(v, NULL);
}
static char *text(const char *line, const char *key, const char *fallback, char out[TEXT]) {
    const char *v = find(line, key);
    int n = !v ? (int)strlen(v = fallback) : *v == '"' ? (int)strcspn(++v, "\"") : (int)strcspn(v, " \t");
    snprintf(out, TEXT, "%.*s", n, v);
    return out;
}
static const char *line_of(char kind, Device d) {
    EACH(l, kind) if (!d || l->gpu == d) return l->text;
    return "";
}
static u64 now_us(void) {
    struct timeval t;
    gettimeofday(&t, NULL);
    return t.tv_sec * 1000000ULL + t.tv_usec;
}
static u64 stamp_us(void) { /* the clock of the samples: Unix time, or with `system booted` the time since then */
    return now_us() - (u64)(number(line_of('s', 0), "booted", 0) * 1e6);
}

/* ---- What every call does first. Returns with the lock held; a hang does not hold it. ---- */
static int enter(const char *name, Device d) {
    char pattern[TEXT];
    long delay = 0;
    int error = OK, crash = 0;
    lock();
    reload();
    EACH(l, 'f') {
        size_t n = strcspn(text(l->text, "fn", "*", pattern), "*");
        if (strncmp(name, pattern, n) || (!pattern[n] && name[n] && strncmp(name + n, "_v", 2))) continue;
        if (find(l->text, "gpu") && number(l->text, "gpu", 0) + 1 != d) continue;
        delay += number(l->text, "hang", 0);
        crash |= number(l->text, "crash", 0) > 0;
        if (!error) error = number(l->text, "error", OK);
    }
    if (delay > 0) unlock(), hang(delay), lock();
    if (crash) unlock(), *(volatile int *)(uintptr_t)(crash - 1) = 0, raise(SIGSEGV), lock();
    if (error) return error;
    if (!strncmp(name, "nvmlInit", 8)) return state.raw ? OK : DRIVER_NOT_LOADED;
    return !users ? UNINITIALIZED : d > state.gpus ? GPU_IS_LOST : OK;
}
#define API(name, device, answer, ...) \
    EXPORT int name(__VA_ARGS__) { int rc = enter(#name, device); if (!rc) rc = (answer); unlock(); return rc; }
#define GET(name, answer, ...) API(nvmlDeviceGet##name, d, d ? (answer) : INVALID_ARGUMENT, Device d, __VA_ARGS__)
#define GPU(key, fallback) number(line_of('g', d), key, fallback)
#define VALUE(name, value) GET(name, put(out, value, 1), u32 *out)

/* ---- Answers ---- */
static int put(u32 *out, double value, int scale) {
    return !out ? INVALID_ARGUMENT : value < 0 ? NOT_SUPPORTED : (*out = value * scale + 0.5, OK);
}
static int put_pair(u32 *a, double x, u32 *b, double y) { int rc = put(a, x, 1); return rc ? rc : put(b, y, 1); }
static int put_wide(u64 *out, double v) { return !out ? INVALID_ARGUMENT : v < 0 ? NOT_SUPPORTED : (*out = v, OK); }
static int put_text(char *out, u32 size, const char *s) {
    return !out ? INVALID_ARGUMENT : strlen(s) >= size ? INSUFFICIENT_SIZE : (strcpy(out, s), OK);
}
static char *label(Device d, const char *key) { /* name, uuid or pci; valid until the next call */
    static char fallback[TEXT], out[TEXT];
    if (*key == 'n') strcpy(fallback, "Fake GPU");
    if (*key == 'u') sprintf(fallback, "GPU-00000000-0000-0000-0000-%012x", (u32)d - 1);
    if (*key == 'p') sprintf(fallback, "00000000:%02X:00.0", (u32)d);
    return text(line_of('g', d), key, fallback, out);
}
static char *driver(void) { static char out[TEXT]; return text(line_of('s', 0), "driver", "570.86.15", out); }
static int by_index(u32 i, Device *out) { return !out || i >= state.gpus ? INVALID_ARGUMENT : (*out = i + 1, OK); }
static int by_label(const char *key, const char *wanted, Device *out) {
    for (u32 i = 0; wanted && i < state.gpus; i++)
        if (!strcmp(label(i + 1, key), wanted)) return by_index(i, out);
    return wanted ? NOT_FOUND : INVALID_ARGUMENT;
}
static int pci(Device d, Pci *p, int version) {
    if (!p) return INVALID_ARGUMENT;
    Pci v = {.device_id = 0x10DE};
    sscanf(label(d, "pci"), "%x:%x:%x", &v.domain, &v.bus, &v.device);
    sprintf(v.legacy_id, "%04X:%02X:%02X.0", v.domain & 0xFFFF, v.bus & 0xFF, v.device & 0xFF);
    snprintf(v.id, sizeof v.id, "%.31s", label(d, "pci"));
    memcpy(p, &v, version < 3 ? sizeof v - sizeof v.id : sizeof v);
    return OK;
}
static int memory(Device d, Memory1 *v1, Memory2 *v2) { /* v1 counts reserved memory as used; v2 does not */
    double t = GPU("mem_total", 24576), r = GPU("mem_reserved", 0), u = GPU("mem_used", 0);
    if (!v1 && !v2) return INVALID_ARGUMENT;
    if (v2 && v2->version != (2 << 24 | sizeof *v2)) return ARGUMENT_VERSION_MISMATCH;
    if (t < 0 || r < 0 || u < 0) return NOT_SUPPORTED;
    u64 spare = t > r + u ? (t - r - u) * MIB : 0;
    if (v1) *v1 = (Memory1){t * MIB, spare, (r + u) * MIB};
    else *v2 = (Memory2){v2->version, t * MIB, r * MIB, spare, u * MIB};
    return OK;
}
static int clock_mhz(Device d, u32 type, int max, u32 *out) { /* types: graphics, SM, memory, video */
    if (type > 2) return type == 3 ? NOT_SUPPORTED : INVALID_ARGUMENT;
    if (type == 2) return put(out, GPU(max ? "max_mem_clock" : "mem_clock", 10000), 1);
    return put(out, GPU(max ? "max_sm_clock" : "sm_clock", 2000), 1);
}
static int model(Device d, u32 *current, u32 *pending) {
    char s[TEXT];
    text(line_of('g', d), "model", "na", s);
    int m = !strcmp(s, "wddm") ? 0 : !strcmp(s, "tcc") ? 1 : !strcmp(s, "mcdm") ? 2 : NA;
    return current && pending ? put_pair(current, m, pending, m) : put(current ? current : pending, m, 1);
}
/* Size protocol: too small a buffer gives INSUFFICIENT_SIZE and the count; no processes gives OK and 0. */
static int processes(Device d, char type, u32 *count, Process1 *v1, Process2 *v2) {
    char s[TEXT];
    u32 n = 0;
    if (!count) return INVALID_ARGUMENT;
    u32 room = v1 || v2 ? *count : 0;
    EACH(l, 'p') if (l->gpu == d && strchr(text(l->text, "type", "C", s), type) && n++ < room) {
        double mib = number(l->text, "mem", NA);
        u32 pid = number(l->text, "pid", 0);
        u64 bytes = mib < 0 ? ~0ULL : (u64)(mib * MIB);
        if (v1) v1[n - 1] = (Process1){pid, bytes};
        else v2[n - 1] = (Process2){pid, bytes, ~0U, ~0U};
    }
    if ((*count = n) > room) return INSUFFICIENT_SIZE;
    for (u64 until = now_us() + GPU("list_ms", 0) * 1000; now_us() < until;) {} /* a real driver's cost */
    return OK;
}
/* Size protocol: no buffer gives INSUFFICIENT_SIZE and a capacity. Idle processes have no sample. */
static int process_samples(Device d, ProcessSample *out, u32 *count, u64 since) {
    u32 n = 0;
    u64 now = stamp_us();
    if (!count) return INVALID_ARGUMENT;
    u32 room = out ? *count : 0;
    EACH(l, 'p') if (l->gpu == d && now > since && number(l->text, "sm", 0) > 0 && n++ < room)
        out[n - 1] = (ProcessSample){number(l->text, "pid", 0), now, number(l->text, "sm", 0), 0, 0, 0};
    if (!room || n > room) return *count = n > SAMPLE_SLOTS ? n : SAMPLE_SLOTS, INSUFFICIENT_SIZE;
    return (*count = n) ? OK : NOT_FOUND;
}
/* Size protocol: no buffer gives OK and a capacity. One sample per sample_ms, each with the present value. */
static int samples(Device d, u32 kind, u64 since, u32 *type, u32 *count, Sample *out) {
    double values[] = {GPU("power", 30) * 1000, GPU("util", 0), GPU("mem_util", 0), NA, NA,
                       GPU("sm_clock", 2000), GPU("mem_clock", 10000)}, ms = GPU("sample_ms", 200);
    if (!type || !count) return INVALID_ARGUMENT;
    if (kind > 6 || values[kind] < 0 || ms < 1) return NOT_SUPPORTED;
    *type = 1; /* unsigned int */
    if (!out) return *count = SAMPLE_SLOTS, OK;
    if (!*count) return INVALID_ARGUMENT;
    u64 period = ms * 1000, last = stamp_us() / period, n = last > since / period ? last - since / period : 0;
    if (n > SAMPLE_SLOTS) n = SAMPLE_SLOTS;
    if (n < *count) *count = n;
    for (u32 i = 0; i < *count; i++) out[i] = (Sample){(last - *count + 1 + i) * period, {values[kind]}};
    char *past = kind == 1 ? (char *)find(line_of('g', d), "past_util") : NULL; /* newest first, as in 90,85,0 */
    for (u32 i = *count; past && i--; past = *past == ',' ? past + 1 : NULL) out[i].value = strtol(past, &past, 10);
    return n ? OK : NOT_FOUND;
}

/* ---- Exported functions ---- */
EXPORT const char *nvmlErrorString(int code) {
    static const char *known[] = {
        [OK] = "Success", [UNINITIALIZED] = "Uninitialized", [INVALID_ARGUMENT] = "Invalid Argument",
        [NOT_SUPPORTED] = "Not Supported", [NOT_FOUND] = "Not Found", [INSUFFICIENT_SIZE] = "Insufficient Size",
        [DRIVER_NOT_LOADED] = "Driver Not Loaded", [GPU_IS_LOST] = "GPU is lost",
        [VERSION_MISMATCH] = "Driver/library version mismatch"};
    return (u32)code <= VERSION_MISMATCH && known[code] ? known[code] : "Unknown Error";
}
API(nvmlInitWithFlags, 0, ((void)flags, users++, OK), u32 flags)
API(nvmlShutdown, 0, (users--, OK), void)
API(nvmlSystemGetDriverVersion, 0, put_text(out, size, driver()), char *out, u32 size)
API(nvmlSystemGetNVMLVersion, 0, put_text(out, size, driver()), char *out, u32 size)
API(nvmlDeviceGetHandleByUUID, 0, by_label("uuid", id, out), const char *id, Device *out)
API(nvmlDeviceIsMigDeviceHandle, d, put(out, 0, 1), Device d, u32 *out)
#define V1_AND_V2(v) \
    API(nvmlInit##v, 0, (users++, OK), void) \
    API(nvmlSystemGetCudaDriverVersion##v, 0, put(out, number(line_of('s', 0), "cuda", 12080), 1), u32 *out) \
    API(nvmlDeviceGetCount##v, 0, put(out, state.gpus, 1), u32 *out) \
    API(nvmlDeviceGetHandleByIndex##v, i < state.gpus ? i + 1 : 0, by_index(i, out), u32 i, Device *out) \
    API(nvmlDeviceGetHandleByPciBusId##v, 0, by_label("pci", id, out), const char *id, Device *out) \
    GET(PciInfo##v, pci(d, out, 2), Pci *out) \
    GET(DriverModel##v, model(d, current, pending), u32 *current, u32 *pending)
V1_AND_V2() V1_AND_V2(_v2)
#define PROCESSES(name, type) \
    GET(name##RunningProcesses, processes(d, type, n, out, NULL), u32 *n, Process1 *out) \
    GET(name##RunningProcesses_v2, processes(d, type, n, NULL, out), u32 *n, Process2 *out) \
    GET(name##RunningProcesses_v3, processes(d, type, n, NULL, out), u32 *n, Process2 *out)
PROCESSES(Compute, 'C') PROCESSES(Graphics, 'G') PROCESSES(MPSCompute, 'M')
GET(ProcessUtilization, process_samples(d, out, n, since), ProcessSample *out, u32 *n, u64 since)
GET(Samples, samples(d, kind, since, type, n, out), u32 kind, u64 since, u32 *type, u32 *n, Sample *out)
GET(Name, put_text(out, size, label(d, "name")), char *out, u32 size)
GET(UUID, put_text(out, size, label(d, "uuid")), char *out, u32 size)
GET(PciInfo_v3, pci(d, out, 3), Pci *out)
GET(CudaComputeCapability, put_pair(a, (int)GPU("cc", 8.9), b, (int)(GPU("cc", 8.9) * 10 + 0.5) % 10), u32 *a, u32 *b)
GET(UtilizationRates, out ? put_pair(out, GPU("util", 0), out + 1, GPU("mem_util", 0)) : INVALID_ARGUMENT, u32 *out)
GET(MemoryInfo, memory(d, out, NULL), Memory1 *out)
GET(MemoryInfo_v2, memory(d, NULL, out), Memory2 *out)
GET(Temperature, sensor ? INVALID_ARGUMENT : put(out, GPU("temp", 40), 1), u32 sensor, u32 *out)
GET(TemperatureV, !t || t->sensor ? INVALID_ARGUMENT : put(&t->degrees, GPU("temp", 40), 1), Temperature *t)
GET(PowerUsage, put(out, GPU("power", 30), 1000), u32 *out)
GET(PowerManagementLimit, put(out, GPU("power_limit", 300), 1000), u32 *out)
GET(PowerManagementDefaultLimit, put(out, GPU("default_power_limit", GPU("power_limit", 300)), 1000), u32 *out)
GET(EnforcedPowerLimit, put(out, GPU("power_limit", 300), 1000), u32 *out)
GET(ClockInfo, clock_mhz(d, type, 0, out), u32 type, u32 *out)
GET(MaxClockInfo, clock_mhz(d, type, 1, out), u32 type, u32 *out)
GET(CurrentClocksEventReasons, put_wide(out, GPU("reasons", 0)), u64 *out)
GET(CurrentClocksThrottleReasons, put_wide(out, GPU("reasons", 0)), u64 *out)
GET(SupportedClocksEventReasons, put_wide(out, 0x1FF), u64 *out)
GET(SupportedClocksThrottleReasons, put_wide(out, 0x1FF), u64 *out)
GET(PcieThroughput, put(out, GPU(rx ? "pcie_rx" : "pcie_tx", 0), 1), u32 rx, u32 *out)
VALUE(Index, d - 1) VALUE(MinorNumber, d - 1) VALUE(ComputeMode, 0)
VALUE(PowerSource, GPU("battery", NA)) VALUE(FanSpeed, GPU("fan", 30)) VALUE(PerformanceState, GPU("pstate", 0))
VALUE(CurrPcieLinkGeneration, GPU("pcie_gen", 4)) VALUE(MaxPcieLinkGeneration, GPU("max_pcie_gen", 4))
VALUE(CurrPcieLinkWidth, GPU("pcie_width", 16)) VALUE(MaxPcieLinkWidth, GPU("max_pcie_width", 16))

/* Xid events, which WDDM lacks. An event set reports each new `xid` once. */
typedef struct { Device device; u64 type, data; u32 gpu_instance, compute_instance; } Event;
typedef struct { Device device; double reported; } EventSet;
static int next_event(EventSet *set, Event *out) {
    Device d = set->device;
    double xid = d ? GPU("xid", 0) : 0, before = set->reported;
    set->reported = xid;
    return xid <= 0 || xid == before ? TIMEOUT : (*out = (Event){d, 8, xid, -1, -1}, OK);
}
API(nvmlEventSetCreate, 0, (*set = calloc(1, sizeof(EventSet)), OK), EventSet **set)
API(nvmlEventSetFree, 0, (free(set), OK), EventSet *set)
API(nvmlDeviceRegisterEvents, d, strstr(line_of('g', d), "model=wddm") ? NOT_SUPPORTED : (set->device = d, OK), Device d, u64 types, EventSet *set)
API(nvmlEventSetWait_v2, 0, next_event(set, out), EventSet *set, Event *out, u32 timeout)

/* Every other query that nvidia-ml-py knows answers NOT_SUPPORTED. Setters are absent on purpose. */
#define D(name) API(nvmlDeviceGet##name, d, NOT_SUPPORTED, Device d)
#define N(name) API(nvml##name, 0, NOT_SUPPORTED, void)
D(APIRestriction) D(AccountingBufferSize) D(AccountingMode) D(AccountingPids) D(AccountingStats) D(AccountingStats_v2)
D(ActiveVgpus) D(AdaptiveClockInfoStatus) D(AdaptiveTgpModeInfo_v1) D(AddressingMode) D(ApplicationsClock)
D(Architecture) D(Attributes_v2) D(AutoBoostedClocksEnabled) D(BAR1MemoryInfo) D(BBXTimeData_v1)
D(BankRemapperStatus_v1) D(BoardId) D(BoardPartNumber) D(Brand) D(BridgeChipInfo) D(BusType) D(C2cModeInfoV)
D(Capabilities) D(ClkMonStatus) D(Clock) D(ClockOffsets) D(ComputeInstanceId) D(ConfComputeGpuAttestationReport)
D(ConfComputeGpuCertificate) D(ConfComputeMemSizeInfo) D(ConfComputeProtectedMemoryUsage) D(CoolerInfo) D(CpuAffinity)
D(CpuAffinityWithinScope) D(CreatableVgpus) D(CurrentClockFreqs) D(DecoderUtilization) D(DefaultApplicationsClock)
D(DefaultEccMode) D(DetailedEccErrors) D(DeviceHandleFromMigDeviceHandle) D(DisplayActive) D(DisplayMode)
D(DramEncryptionMode) D(DynamicPstatesInfo) D(EccMode) D(EncoderCapacity) D(EncoderSessions) D(EncoderStats)
D(EncoderUtilization) D(FBCSessions) D(FBCStats) D(FanControlPolicy_v2) D(FanSpeedRPM) D(FanSpeed_v2) D(FieldValues)
D(GpcClkMinMaxVfOffset) D(GpcClkVfOffset) D(GpuFabricInfo) D(GpuFabricInfoV) D(GpuFabricInfo_v4) D(GpuInstanceById)
D(GpuInstanceId) D(GpuInstancePossiblePlacements_v2) D(GpuInstanceProfileInfo) D(GpuInstanceProfileInfoByIdV)
D(GpuInstanceProfileInfoV) D(GpuInstanceRemainingCapacity) D(GpuInstances) D(GpuMaxPcieLinkGeneration)
D(GpuOperationMode) D(GridLicensableFeatures_v4) D(GspFirmwareMode) D(GspFirmwareVersion) D(HostVgpuMode) D(Hostname_v1)
D(InforomConfigurationChecksum) D(InforomImageVersion) D(InforomVersion) D(IrqNum) D(JpgUtilization) D(LastBBXFlushTime)
D(MarginTemperature) D(MaxCustomerBoostClock) D(MaxMigDeviceCount) D(MemClkMinMaxVfOffset) D(MemClkVfOffset)
D(MemoryAffinity) D(MemoryBusWidth) D(MemoryErrorCounter) D(MemoryLimits_v1) D(MigDeviceHandleByIndex) D(MigMode)
D(MinMaxClockOfPState) D(MinMaxFanSpeed) D(ModuleId) D(MultiGpuBoard) D(NumFans) D(NumGpuCores) D(NumaNodeId)
D(NvLinkCapability) D(NvLinkErrorCounter) D(NvLinkInfo) D(NvLinkRemoteDeviceType) D(NvLinkRemotePciInfo_v2)
D(NvLinkState) D(NvLinkTelemetrySamples_v1) D(NvLinkUtilizationControl) D(NvLinkUtilizationCounter) D(NvLinkVersion)
D(NvlinkBwMode) D(NvlinkSupportedBwModes) D(OfaUtilization) D(P2PStatus) D(PciInfoExt) D(PcieLinkMaxSpeed)
D(PcieReplayCounter) D(PcieSpeed) D(Pdi) D(PerformanceModes) D(PersistenceMode) D(PgpuMetadataString) D(PlatformInfo)
D(PowerManagementLimitConstraints) D(PowerManagementMode) D(PowerMizerMode_v1) D(PowerState)
D(ProcessesUtilizationInfo) D(RemappedRows) D(RemappedRows_v2) D(RepairStatus) D(RetiredPages)
D(RetiredPagesPendingStatus) D(RetiredPages_v2) D(RowRemapperHistogram) D(RunningProcessDetailList) D(Serial)
D(SramEccErrorStatus) D(SramUniqueUncorrectedEccErrorCounts) D(SupportedEventTypes) D(SupportedGraphicsClocks)
D(SupportedMemoryClocks) D(SupportedPerformanceStates) D(SupportedVgpus) D(TargetFanSpeed) D(TemperatureThreshold)
D(ThermalSettings) D(TopologyCommonAncestor) D(TopologyNearestGpus) D(TotalEccErrors) D(TotalEnergyConsumption)
D(UnrepairableMemoryFlag_v1) D(VbiosVersion) D(VgpuCapabilities) D(VgpuHeterogeneousMode)
D(VgpuInstancesUtilizationInfo) D(VgpuMetadata) D(VgpuProcessUtilization) D(VgpuProcessesUtilizationInfo)
D(VgpuSchedulerCapabilities) D(VgpuSchedulerLog) D(VgpuSchedulerLog_v2) D(VgpuSchedulerState) D(VgpuSchedulerState_v2)
D(VgpuTypeCreatablePlacements) D(VgpuTypeSupportedPlacements) D(VgpuUtilization) D(ViolationStatus)
D(VirtualizationMode)
N(ComputeInstanceGetInfo_v2) N(DeviceGetHandleBySerial) N(DeviceGetHandleByUUIDV) N(DeviceOnSameBoard)
N(DevicePerfMetricsGetSamples_v1) N(DeviceQueryDrainState)
N(DeviceWorkloadPowerProfileGetCurrentProfiles) N(DeviceWorkloadPowerProfileGetProfilesInfo)
N(EventSetGetContextCount_v1) N(EventSetGetContextData_v1) N(EventSetGetContextInfo_v1)
N(EventSetGetGpuOperationalEventContextLegacyXid_v1) N(GetExcludedDeviceCount) N(GetExcludedDeviceInfoByIndex)
N(GetVgpuCompatibility) N(GetVgpuDriverCapabilities) N(GetVgpuVersion) N(GpmMetricsGet) N(GpmMigSampleGet)
N(GpmQueryDeviceSupport) N(GpmQueryIfStreamingEnabled) N(GpmSampleAlloc) N(GpmSampleGet) N(GpuInstanceGetActiveVgpus)
N(GpuInstanceGetComputeInstanceById) N(GpuInstanceGetComputeInstancePossiblePlacements)
N(GpuInstanceGetComputeInstanceProfileInfo) N(GpuInstanceGetComputeInstanceProfileInfoV)
N(GpuInstanceGetComputeInstanceRemainingCapacity) N(GpuInstanceGetComputeInstances) N(GpuInstanceGetCreatableVgpus)
N(GpuInstanceGetInfo) N(GpuInstanceGetVgpuHeterogeneousMode) N(GpuInstanceGetVgpuSchedulerLog)
N(GpuInstanceGetVgpuSchedulerLog_v2) N(GpuInstanceGetVgpuSchedulerState) N(GpuInstanceGetVgpuSchedulerState_v2)
N(GpuInstanceGetVgpuTypeCreatablePlacements) N(SystemGetCPER_v1) N(SystemGetConfComputeCapabilities)
N(SystemGetConfComputeGpusReadyState) N(SystemGetConfComputeKeyRotationThresholdInfo) N(SystemGetConfComputeSettings)
N(SystemGetConfComputeState) N(SystemGetDriverBranch) N(SystemGetHicVersion) N(SystemGetNvlinkBwMode)
N(SystemGetProcessName) N(SystemGetTopologyGpuSet) N(UnitGetCount) N(UnitGetDevices) N(UnitGetFanSpeedInfo)
N(UnitGetHandleByIndex) N(UnitGetLedState) N(UnitGetPsuInfo) N(UnitGetTemperature) N(UnitGetUnitInfo)
N(VgpuInstanceGetAccountingMode) N(VgpuInstanceGetAccountingPids) N(VgpuInstanceGetAccountingStats)
N(VgpuInstanceGetEccMode) N(VgpuInstanceGetEncoderCapacity) N(VgpuInstanceGetEncoderSessions)
N(VgpuInstanceGetEncoderStats) N(VgpuInstanceGetFBCSessions) N(VgpuInstanceGetFBCStats) N(VgpuInstanceGetFbUsage)
N(VgpuInstanceGetFrameRateLimit) N(VgpuInstanceGetGpuInstanceId) N(VgpuInstanceGetGpuPciId)
N(VgpuInstanceGetLicenseInfo_v2) N(VgpuInstanceGetLicenseStatus) N(VgpuInstanceGetMdevUUID) N(VgpuInstanceGetMetadata)
N(VgpuInstanceGetPlacementId) N(VgpuInstanceGetRuntimeStateSize) N(VgpuInstanceGetType) N(VgpuInstanceGetUUID)
N(VgpuInstanceGetVmDriverVersion) N(VgpuInstanceGetVmID) N(VgpuTypeGetBAR1Info) N(VgpuTypeGetCapabilities)
N(VgpuTypeGetClass) N(VgpuTypeGetDeviceID) N(VgpuTypeGetFbReservation) N(VgpuTypeGetFrameRateLimit)
N(VgpuTypeGetFramebufferSize) N(VgpuTypeGetGpuInstanceProfileId) N(VgpuTypeGetGspHeapSize) N(VgpuTypeGetLicense)
N(VgpuTypeGetMaxInstances) N(VgpuTypeGetMaxInstancesPerGpuInstance) N(VgpuTypeGetMaxInstancesPerVm) N(VgpuTypeGetName)
N(VgpuTypeGetNumDisplayHeads) N(VgpuTypeGetResolution)
