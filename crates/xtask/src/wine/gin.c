/* A fake Gin, so that a source reaches a worker that has no Git. Whichever snapshot it is
 * asked for, it places the one file that the variable GIN_FILE names. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

/* gin view place --version 1 --snapshot ID --into DIR */
enum { VERB = 2, SNAPSHOT = 6, FOLDER = 8 };

int main(int count, char **args) {
    if (count == VERB + 1 && strcmp(args[VERB], "versions") == 0) {
        puts("{\"versions\":[1]}");
        return EXIT_SUCCESS;
    }
    const char *file = getenv("GIN_FILE");
    if (count != FOLDER + 1 || !file || !SetCurrentDirectoryA(args[FOLDER]) ||
        !CopyFileA(file, "shop.test.js", TRUE)) {
        fprintf(stderr, "cannot place the snapshot (error %lu)\n", GetLastError());
        return EXIT_FAILURE;
    }
    printf("{\"root\":\"%s\"}\n", args[SNAPSHOT]);
    return EXIT_SUCCESS;
}
