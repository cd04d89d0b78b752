#include "tools/support/convert/runnable.h"

#include "runtime/model/model.h"
#include "runtime/text/tokenizer.h"
#include "tools/lab/measure/laid_out.h"

namespace shears {

Status check_runnable(const char* path) {
  SHEARS_LET(model, Model::open(path));
  SHEARS_LET(vocabulary, Vocabulary::read(model.gguf()));
  return LaidOut<Tokenizer>(vocabulary)->build(vocabulary);
}

}  // namespace shears
