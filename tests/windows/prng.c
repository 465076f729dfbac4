/* A substitute for bcryptprimitives.dll. Rust gets its random numbers from that DLL, and Wine 8 lacks it. */
#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T count) { return RtlGenRandom(bytes, (ULONG)count); }
