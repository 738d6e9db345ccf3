/* Rust's standard library takes random bytes from a library that Wine 8 does not have. */

#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T length) {
    return length <= MAXDWORD && RtlGenRandom(bytes, (ULONG)length);
}
