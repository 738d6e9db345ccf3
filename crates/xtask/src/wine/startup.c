/* The start-up code that Rust's MSVC target expects in Visual Studio's `msvcrt.lib`, which cannot
 * be installed here. Everything else comes from Wine's C runtime and MinGW's libraries. */

#include <stdlib.h>
#include <windows.h>

#define IN_SECTION(name) __attribute__((section(name), used))

/* Symbols that C cannot name: the stack probe, and the table that a panic's type points to but
 * never reads. */
__asm__(".section .drectve\n"
        ".ascii \" /defaultlib:ucrtbase /defaultlib:mingwex /defaultlib:gcc\"\n"
        ".data\n"
        ".globl \"??_7type_info@@6B@\"\n"
        "\"??_7type_info@@6B@\": .quad 0\n"
        ".text\n"
        ".globl __chkstk\n"
        "__chkstk: jmp ___chkstk_ms\n");

int _fltused;

/* Thread-local storage. The linker sorts sections by name, so each pair encloses Rust's entries. */
IN_SECTION(".tls") static char storage_start;
IN_SECTION(".tls$ZZZ") static char storage_end;
IN_SECTION(".CRT$XLA") static const PIMAGE_TLS_CALLBACK callbacks_start = NULL;
IN_SECTION(".CRT$XLZ") static const PIMAGE_TLS_CALLBACK callbacks_end = NULL;
ULONG _tls_index;
const IMAGE_TLS_DIRECTORY _tls_used = {
    .StartAddressOfRawData = (ULONG_PTR)&storage_start,
    .EndAddressOfRawData = (ULONG_PTR)&storage_end,
    .AddressOfIndex = (ULONG_PTR)&_tls_index,
    .AddressOfCallBacks = (ULONG_PTR)&callbacks_start + sizeof callbacks_start,
};

int main(int count, char **args);

/* Rust asks Windows for its arguments. */
void mainCRTStartup(void) {
    exit(main(0, NULL));
}
