//go:build standin

package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each case leaves its answer in %r0, and lane 5's is checked. %r1 holds the lane's number.
var edgeCases = []struct {
	ptx  string
	want uint32
}{
	{"add.s32 %r0, 2147483647, 1", 1 << 31},
	{"mul.hi.s32 %r0, -2, 3", 0xffffffff},
	{"mul.hi.u32 %r0, -2, 3", 2},
	{"mul.wide.s32 %rd1, -2, 3; mov.b64 {%r2, %r0}, %rd1", 0xffffffff},
	{"mov.b64 %rd1, {%r1, %r1}; shr.u64 %rd1, %rd1, 31; cvt.u32.u64 %r0, %rd1", 10},
	{"rem.s32 %r0, -7, 4", 0xfffffffd},
	{"shl.b32 %r0, 1, 32", 0},
	{"shr.s32 %r0, -8, 40", 0xffffffff},
	{"shr.u32 %r0, -8, 28", 15},
	{"clz.b32 %r0, 0", 32},
	{"brev.b32 %r0, 6", 0x60000000},
	{"bfe.s32 %r0, 0xa0, 4, 4", 0xfffffffa},
	{"bfe.u32 %r0, -1, 28, 8", 15},
	{"bfi.b32 %r0, 0xff, 1, 28, 8", 0xf0000001},
	{"min.f32 %f0, 0f7FC00000, 0f3F800000; mov.b32 %r0, %f0", 0x3f800000},
	{"max.f32 %f0, 0f80000000, 0f00000000; mov.b32 %r0, %f0", 0},
	{"copysign.f32 %f0, 0f80000000, 0f3F800000; mov.b32 %r0, %f0", 0xbf800000},
	{"fma.rn.f32 %f0, 0f3F800001, 0f3F800001, 0fBF800002; mov.b32 %r0, %f0", 0x28800000},
	{"setp.ne.f32 %p0, 0f7FC00000, 0f00000000; selp.u32 %r0, 1, 2, %p0", 2},
	{"setp.geu.f32 %p0, 0f7FC00000, 0f00000000; not.pred %p0, %p0; mov.u32 %r0, 1; @!%p0 mov.u32 %r0, 3", 3},
	{"cvt.rni.s32.f32 %r0, 0f40200000", 2},
	{"cvt.rzi.s32.f32 %r0, 0f7F800000", 0x7fffffff},
	{"cvt.rmi.u32.f32 %r0, 0fBF000000", 0},
	{"cvt.rn.f32.s32 %f0, 16777217; mov.b32 %r0, %f0", 0x4b800000},
	{"cvt.s32.s8 %r0, 0x80", 0xffffff80},
	{"shfl.sync.bfly.b32 %r0|%p0, %r1, 3, 31, -1", 6},
	{"shfl.sync.up.b32 %r0, %r1, 2, 0, -1", 3},
	{"shfl.sync.down.b32 %r2|%p0, %r1, 3, 0x181f, -1; selp.u32 %r0, 99, %r2, %p0", 5},
	{"shfl.sync.idx.b32 %r0, %r1, 2, 0x1c1f, -1", 6},
	{"setp.lt.u32 %p0, %r1, 3; vote.sync.ballot.b32 %r0, %p0, -1", 7},
}

func TestEdgeCases(t *testing.T) {
	body := "ld.param.u64 %rd0, [k_param_0];\nmov.u32 %r1, %tid.x;\nsetp.eq.u32 %p1, %r1, 5;\n"
	for i, c := range edgeCases {
		body += fmt.Sprintf("%s;\n@%%p1 st.global.u32 [%%rd0+%d], %%r0;\n", strings.ReplaceAll(c.ptx, "; ", ";\n"), 4*i)
	}
	source, err := translate(kernelOf(body), "float_ptx", "")
	require.NoError(t, err)
	source += fmt.Sprintf(`#include <cstdio>
int main() {
  unsigned answers[%d];
  standin::run_grid({"k", &standin::float_ptx.kernels.at("k"), 1, 32, 0, {uintptr_t(answers)}}, false, nullptr);
  for (unsigned answer : answers) printf("%%u\n", answer);
}`, len(edgeCases))

	program := filepath.Join(t.TempDir(), "cases")
	compile := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("CXX"), "g++"),
		"-std=c++17", "-fcf-protection=none", "-I.", "-o", program, "grid.cc", "checker.cc", "-xc++", "-")
	compile.Dir, compile.Stdin = "../../standin", strings.NewReader(source)
	out, err := compile.CombinedOutput()
	require.NoError(t, err, string(out))
	out, err = exec.CommandContext(t.Context(), program).Output()
	require.NoError(t, err)
	answers := strings.Fields(string(out))
	for i, c := range edgeCases {
		require.Equal(t, fmt.Sprint(c.want), answers[i], c.ptx)
	}
}
