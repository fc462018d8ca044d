// Sixty tests, four of them unsound. In the environment, EXTRA adds more kinds, PADDING sets the
// number of sound ones, and JOURNAL names a file that lists what ran.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <random>
#include <string>

namespace {

unsigned long seed;
bool pool_is_dirty, device_is_set, first_half, second_half;

bool has(const char* kind) {
  const char* extra = std::getenv("EXTRA");
  return extra && std::strstr(extra, kind);
}

void note(const char* event) {
  if (const char* journal = std::getenv("JOURNAL"))
    std::ofstream(journal, std::ios::app) << event << "\n";
}

struct Test : testing::Test {
  explicit Test(void (*body)()) : body(body) {}
  void TestBody() override {
    note(testing::UnitTest::GetInstance()->current_test_info()->name());
    body();
  }
  void (*body)();
};

void add(const std::string& suite, const std::string& name, void (*body)()) {
  testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                        [=]() -> Test* { return new Test(body); });
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  seed = argc > 2 ? std::strtoul(argv[2], nullptr, 10) : std::random_device()();
  std::printf("Random seed: %lu\n", seed);
  note("process");

  if (has("crash")) add("Device", "Aborts", [] { std::abort(); });
  if (has("crash")) add("Device", "AbortsSometimes", [] { if (seed % 4 == 1) std::abort(); });
  if (has("hang")) add("Device", "Hangs", [] { pause(); });
  if (has("absent") && seed % 2) add("Planar", "Fails", [] { FAIL() << "planar"; });
  if (has("absent") && seed % 2) add("Planar", "Passes", [] {});
  if (has("absent")) add("Planar", "Skips", [] { GTEST_SKIP(); });
  if (has("needs")) add("Context", "Sets", [] { device_is_set = true; });
  if (has("needs")) add("Context", "Needs", [] { ASSERT_TRUE(device_is_set); });
  if (has("pair")) add("Pair", "First", [] { first_half = true; });
  if (has("pair")) add("Pair", "Second", [] { second_half = true; });
  if (has("pair")) add("Pair", "Victim", [] { ASSERT_FALSE(first_half && second_half); });

  add("Pool", "Leaks", [] { pool_is_dirty = true; });
  const char* padding = std::getenv("PADDING");
  for (int n = 0; n < (padding ? std::atoi(padding) : 55); ++n)
    add("Sound" + std::to_string(n % 5), "Case" + std::to_string(n), [] {});
  add("Stream", "NeedsCleanPool", [] { ASSERT_FALSE(pool_is_dirty); });
  add("Fft", "RandomLength", [] { ASSERT_NE(seed % 10, 3u) << "plan execution failure"; });
  add("Atomics", "Races", [] { ASSERT_NE(std::random_device()() % 10, 0u); });
  add("Graph", "Clones", [] { FAIL() << "clone differs"; });
  add("Graph", "DISABLED_Nested", [] {});

  int status = RUN_ALL_TESTS();
  if (has("teardown") && seed % 3 == 0) std::abort();
  return status;
}
