// The shears-serve program, which `shears serve` starts.
#include <malloc.h>

#include <memory>

#include "tools/cli/commands.h"
#include "tools/server/http.h"
#include "tools/server/routes.h"
#include "tools/server/scheduler.h"
#include "tools/support/engine/script.h"
#include "tools/support/program/console.h"

namespace shears {
namespace {

// By default each thread gets a heap of its own, and keeps the largest bodies that it has seen.
void keep_the_heap_small() {
#ifdef __GLIBC__
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 64 << 10);
#endif
}

void serve(ServeFlags& given) {
  keep_the_heap_small();
  given.settle();
  const Listener listener(given.host, given.port);
  const Model model = given.engine.open_model();
  const Script script(model, given.turns.text());
  const Capacity& capacity = given.capacity;
  const EngineOptions options =
      script.options_from(given.engine, model, capacity.needs(given.engine, model));
  const LoadedEngine engine(model, options, capacity.buffer_bytes());
  check(attempt(shears_pin, engine.handle(), given.engine.keep()), "--keep");

  Metrics metrics(capacity.parallel, engine.footprint().total_bytes());
  JobQueue queue(capacity.requests());
  Routes routes(given, queue, metrics);
  const Acceptor acceptor(listener, capacity.connections(),
                          std::chrono::seconds(given.idle_seconds),
                          [&](Connection& connection) { routes.serve(connection); });
  // It is destroyed first, which ends the jobs that connections wait for.
  Scheduler scheduler(engine,
                      {.engine = engine.api(),
                       .keep = given.engine.keep(),
                       .pinnable = unwrap(Budget::split(model.shape(), options.cache)).pinnable(),
                       .text_flags = flags_of(script.text().controls),
                       .has_raw_turns = script.is_raw(),
                       .metrics = metrics},
                      queue);
  catch_repeated_signals();
  if (!listener.is_loopback() && given.api_key.empty()) {
    warn("anyone who can reach this address can use the server; set --api-key");
  }
  std::fprintf(stderr, "listening on %s [%zu conversations | memory %s | %s]\n",
               listener.url().c_str(), capacity.parallel,
               SizeText(engine.footprint().total_bytes()).c_str(), options.kernels->name);
  scheduler.run_until_interrupted();
}

Action declare(Flags& flags) {
  const auto given = std::make_shared<ServeFlags>();
  given->declare(flags);
  return [given] {
    serve(*given);
    // SIGTERM is how a server is meant to end.
    if (!was_terminated()) throw Interrupted();
  };
}

}  // namespace
}  // namespace shears

int main(int argc, char** argv) {
  using namespace shears;
  Command command = kServeCommand;
  command.declare = declare;
  return exit_status_of([&] { run_command(command, {argv + 1, argv + argc}); });
}
