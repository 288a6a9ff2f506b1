#include "cli/signals.hpp"

#include <atomic>
#include <cstdlib>

#include "cli/host.hpp"
#include "io/partial_files.hpp"

namespace gyre {
namespace {

struct Received {
  std::atomic<bool> stop;
  std::atomic<bool> interrupt;
};

Received& received() {
  static constinit Received signals;
  return signals;
}

/// Ends by the signal itself, which is how a shell knows to stop its script too.
void end_process(int signal) {
  remove_partial_files_before_exit();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  // Unblocks this one alone: another's handler would wait for ever for the list of files.
  sigset_t own;
  sigemptyset(&own);
  sigaddset(&own, signal);
  pthread_sigmask(SIG_UNBLOCK, &own, nullptr);
  // The first process of a container is immune to signals that it does not handle.
  std::_Exit(128 + signal);
}

void request_stop(int signal) {
  if (signal == SIGINT && received().interrupt.exchange(true)) end_process(signal);
  received().stop = true;
}

bool is_handled_by(int signal, void (*handler)(int)) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  return action.sa_handler == handler;
}

}  // namespace

SignalHandlers SignalHandlers::removing_partial_files() {
  SignalHandlers handlers;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU, SIGALRM, SIGUSR1, SIGUSR2}) {
    if (is_handled_by(signal, SIG_DFL)) handlers.install(signal, end_process);
  }
  // Past a limit on file sizes, a write then fails as on a full disk.
  handlers.install(SIGXFSZ, SIG_IGN);
  return handlers;
}

SignalHandlers SignalHandlers::requesting_stop() {
  if (CommandHost::current() != nullptr) return {};
  received().stop = false;
  received().interrupt = false;
  SignalHandlers handlers;
  // A script's background job ignores SIGINT, and is still to stop when the script sends it one.
  for (const int signal : {SIGINT, SIGTERM}) handlers.install(signal, request_stop);
  for (const int signal : {SIGHUP, SIGPIPE, SIGXCPU}) {
    if (is_handled_by(signal, end_process)) handlers.install(signal, request_stop);
  }
  return handlers;
}

bool SignalHandlers::stop_requested() {
  const CommandHost* host = CommandHost::current();
  return host != nullptr ? host->callbacks.should_stop() : received().stop.load();
}

SignalHandlers::~SignalHandlers() {
  for (const auto& [signal, action] : previous_) sigaction(signal, &action, nullptr);
}

void SignalHandlers::install(int signal, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigfillset(&action.sa_mask);
  auto& [number, previous] = previous_.emplace_back();
  number = signal;
  sigaction(signal, &action, &previous);
}

}  // namespace gyre
