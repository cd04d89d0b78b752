// What takes the place of the hub's client in a build that leaves it out.
#include "tools/support/hub/pull.h"
#include "tools/support/program/failure.h"

namespace shears {

std::filesystem::path model_from_hub(const HubName& name, WeightType /*type*/) {
  throw Failure("this build leaves out downloads, so it cannot pull " + name.text() +
                "\nOn another machine run `shears pull " + name.text() +
                " -o model.gguf`, copy that file here, and give -m model.gguf.");
}

}  // namespace shears
