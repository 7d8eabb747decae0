// Runs a list of kernels in order, with each large one cut into a part for each thread.
//
// A part belongs to the thread that claims it first. So a thread that has lost its core holds up
// only the part that it has begun, and the others go on without it from there.

#include <pthread.h>
#include <stdint.h>
#include <time.h>

#include <atomic>
#ifdef _OPENMP
#include <omp.h>
#endif

// It returns whether it met an index that is out of range.
typedef int (*Kernel)(const int64_t* arguments, int64_t part, int64_t parts);

struct Call {
    Kernel kernel;
    const int64_t* arguments;
};

// Calls that the threads make before they meet.
struct Phase {
    int64_t first, end, is_shared;
};

constexpr int MOST_THREADS = 256;
// A longer wait means that the other thread has lost its core. Sleeping offers it this one.
constexpr int64_t SPIN_NANOSECONDS = 100'000;

static int64_t nanoseconds() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

struct alignas(64) Counter : std::atomic<int64_t> {
    Counter() : atomic(0) {}
};

struct Run {
    const Call* calls;
    const Phase* phases;
    int64_t count, threads;
    Counter current, finished, sleepers, faults;
    Counter unclaimed[MOST_THREADS];  // For each part, the first phase in which nobody has it.
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t advanced = PTHREAD_COND_INITIALIZER;

    void work(int64_t thread) {
        for (int64_t now; (now = current) < count; wait_for_end_of(now)) {
            const Phase& phase = phases[now];
            int64_t parts = phase.is_shared ? threads : 1;
            // Its own part first, whose data is in its cache.
            for (int64_t turn = 0; turn < parts; turn++) {
                int64_t part = (thread + turn) % parts;
                if (!claim(part, now)) continue;
                for (const Call* call = calls + phase.first; call < calls + phase.end; call++)
                    if (call->kernel(call->arguments, part, parts)) faults++;
                if (++finished == parts) advance();
            }
        }
    }

    bool claim(int64_t part, int64_t phase) {
        int64_t first = unclaimed[part];
        return first <= phase && unclaimed[part].compare_exchange_strong(first, phase + 1);
    }

    void advance() {
        finished.store(0);
        current++;
        if (!sleepers) return;
        pthread_mutex_lock(&lock);
        pthread_mutex_unlock(&lock);  // Whoever was about to sleep now does.
        pthread_cond_broadcast(&advanced);
    }

    void wait_for_end_of(int64_t phase) {
        if (current != phase) return;
        for (int64_t end = nanoseconds() + SPIN_NANOSECONDS; nanoseconds() < end;)
            if (current != phase) return;
        pthread_mutex_lock(&lock);
        sleepers++;
        while (current == phase) pthread_cond_wait(&advanced, &lock);
        sleepers--;
        pthread_mutex_unlock(&lock);
    }
};

// Returns how many kernels met an index that is out of range.
extern "C" int64_t run(const Call* calls, const Phase* phases, int64_t count, int64_t threads) {
    Run shared{calls, phases, count, threads < MOST_THREADS ? threads : MOST_THREADS};
#ifdef _OPENMP
    // These are torch's own threads, so that two pools never compete.
#pragma omp parallel num_threads(shared.threads)
    shared.work(omp_get_thread_num());
#else
    shared.work(0);
#endif
    return shared.faults;
}
