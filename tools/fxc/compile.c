// Compiles each HLSL file with the d3dcompiler_47.dll beside it, with wgpu's options. Prints what is refused.
#define COBJMACROS
#include <d3dcompiler.h>
#include <stdio.h>

int wmain(int count, wchar_t **paths) {
    int failures = 0;
    for (int at = 1; at < count; at++) {
        ID3DBlob *code = NULL, *errors = NULL;
        UINT flags = D3DCOMPILE_ENABLE_STRICTNESS;
        DWORD start = GetTickCount();
        if (FAILED(D3DCompileFromFile(paths[at], NULL, NULL, "main", "cs_5_1", flags, 0, &code, &errors))) {
            printf("FAILED %ls\n%s\n", paths[at], errors ? (char *)ID3D10Blob_GetBufferPointer(errors) : "");
            failures++;
        } else {
            printf("ok %ls, in %lu ms\n", paths[at], GetTickCount() - start);
        }
        fflush(stdout);
    }
    return failures > 0;
}
