/* What the C drivers share. Every driver in this folder is run as
 *   DRIVER PORT publish|consume SIZE WINDOW WARMUP_MS MEASURE_MS
 * prints one line of JSON, and stands still until its input closes. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FILL 'x'
#define FRAME_SIZE 131072
#define REQUIRE(condition) \
  do { if (!(condition)) { fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); exit(1); } } while (0)

static int port, size, window;
static bool publishing;
static char *body;
static long total, bytes; /* messages sent or handled, and body bytes read */

static double micros(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static bool before(double deadline) { return micros(CLOCK_MONOTONIC) < deadline; }

static void read_body(const char *start, size_t length) {
  if (length > 0 && start[length - 1] == FILL) bytes += length;
}

/* Each driver defines these. A stretch of publishing ends with nothing in flight. */
static void open_link(void);
static void publish(double deadline);
static void consume(double deadline);

int main(int argc, char **argv) {
  REQUIRE(argc == 7);
  port = atoi(argv[1]);
  publishing = strcmp(argv[2], "publish") == 0;
  size = atoi(argv[3]);
  window = atoi(argv[4]);
  body = memset(malloc(size + 1), FILL, size);
  void (*stretch)(double) = publishing ? publish : consume;

  open_link();
  stretch(micros(CLOCK_MONOTONIC) + atof(argv[5]) * 1e3);
  long warm = total;
  double cpu = micros(CLOCK_PROCESS_CPUTIME_ID), wall = micros(CLOCK_MONOTONIC);
  stretch(wall + atof(argv[6]) * 1e3);
  printf("{\"messages\":%ld,\"total\":%ld,\"bytes\":%ld,\"cpuMicros\":%f,\"wallMicros\":%f}\n", total - warm, total,
         bytes, micros(CLOCK_PROCESS_CPUTIME_ID) - cpu, micros(CLOCK_MONOTONIC) - wall);
  fflush(stdout);
  getchar();
}
