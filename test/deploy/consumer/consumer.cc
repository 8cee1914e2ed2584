// Prints the configuration that a replayed search found best for a problem.
#include <warptune/client.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  try {
    const warptune::Client client({.replay = "h200"});
    std::cout << client.lookup(argv[1], {.libraries = false}).info().config << '\n';
  } catch (const warptune::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
