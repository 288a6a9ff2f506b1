/* Runs driver.c on the emulated board of examples/firmware. The first byte of the input is its argc. */
#include <stdio.h>

void initialise_monitor_handles(void);
int __real_main(int argc, char** argv);

int __wrap_main(void) {
  int status;
  initialise_monitor_handles();
  status = __real_main(getchar(), NULL);
  fflush(stdout);
  return status;
}
