#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
#define SEED Catch::getSeed()
#else
#include <catch2/catch.hpp>
#define SEED Catch::rngSeed()
#endif

#include <cstdlib>
#include <random>

static bool pool_is_dirty;

TEST_CASE("Crashes, sometimes", "[device]") {
  if (SEED % 4 == 1) std::abort();
}
TEST_CASE("Needs a clean pool") { REQUIRE_FALSE(pool_is_dirty); }
TEST_CASE("Leaks [into] the pool") { pool_is_dirty = true; }
TEST_CASE("Has sections") {
  SECTION("first") { CHECK(true); }
  SECTION("second") { CHECK(true); }
}
TEST_CASE("Radix sort keeps equal keys in their original order when the key range spans several passes") {
  SECTION("long keys") { CHECK(SEED % 3 != 0); }
}
TEST_CASE("Races") { CHECK(std::random_device()() % 2 == 0); }
SCENARIO("a stream that was destroyed while its kernels were still queued is synchronised again") {
  GIVEN("a stream") { FAIL("invalid handle"); }
}
TEST_CASE("Hidden", "[.]") { FAIL(); }
