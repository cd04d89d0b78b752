// The shears-serve program, which `shears serve` starts.
#include <malloc.h>

#include <memory>

#include "tools/server/http.h"
#include "tools/server/routes.h"
#include "tools/server/slots.h"
#include "tools/support/program/console.h"
#include "tools/support/program/interrupt.h"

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
  const ModelHandle model = given.engine.open_model();
  given.request.adopt_sampling_of(model.get());
  const Capacity& capacity = given.capacity;
  const Needs needs = capacity.needs(given.request.turns);
  const EngineHandle engine = given.engine.create_engine(model.get(), needs);
  check(attempt(shears_pin, engine.conversation(), given.engine.keep()), "--keep");

  Metrics metrics(capacity.parallel, engine.resolution.memory_bytes);
  JobQueue queue(capacity.requests(), capacity.request_bytes());
  const ServedModel served(given, model.get(), engine);
  Routes routes(given, served, queue, metrics);
  const Acceptor acceptor(listener, capacity.connections(),
                          std::chrono::seconds(given.idle_seconds),
                          [&](Connection& connection) { routes.serve(connection); });
  // It is destroyed first, which ends the jobs that connections wait for.
  ServerSlots slots({engine, *served.writer, served.info.bos, given.engine.keep(), metrics}, queue);
  catch_repeated_signals();
  if (!listener.is_loopback() && given.api_key.empty()) {
    warn("anyone who can reach this address can use the server; set --api-key");
  }
  std::fprintf(stderr, "listening on %s [%zu conversations | memory %s | %s]\n",
               listener.url().c_str(), capacity.parallel,
               SizeText(engine.resolution.memory_bytes).c_str(),
               shears_engine_kernels(engine.get()));
  slots.run_until_interrupted();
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
  const Command command = serve_command(declare);
  return exit_status_of([&] { run_command(command, {argv + 1, argv + argc}); });
}
