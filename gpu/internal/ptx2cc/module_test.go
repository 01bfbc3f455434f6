package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func kernelOf(body string) string {
	return ".version 8.0\n.visible .entry k(\n.param .u64 k_param_0\n)\n{\n" +
		".reg .pred %p<2>;\n.reg .b32 %r<3>;\n.reg .b64 %rd<3>;\n.reg .f32 %f<3>;\n" + body + "\nret;\n}\n"
}

func TestWhatIsUnknownIsRefused(t *testing.T) {
	_, err := translate(kernelOf("add.rn.f32 %f0, %f1, %f2;"), "m", "")
	require.NoError(t, err)
	for line, why := range map[string]string{
		"add.f32 %f0, %f1, %f2;":                "unknown instruction",
		"fma.rn.ftz.f32 %f0, %f1, %f2, %f2;":    "unknown instruction",
		"fma.rz.f32 %f0, %f1, %f2, %f2;":        "unknown instruction",
		"div.approx.f32 %f0, %f1, %f2;":         "unknown instruction",
		"atom.global.add.f32 %f0, [%rd1], %f1;": "unknown instruction",
		"ld.local.u32 %r0, [%rd1];":             "unknown instruction",
		"bar.sync 1;":                           "unknown instruction",
		"trap;":                                 "unknown instruction",
		"cvt.f32.s32 %f0, %r1;":                 "unknown conversion",
		"cvt.rn.f16.f32 %r0, %f1;":              "unknown conversion",
		"mov.u32 %r0, %tid.y;":                  "unknown operand %tid.y",
		"mov.u32 %r3, 1;":                       "unknown register %r3",
		"add.s32 %r0, %r1;":                     "it has 2 operands",
		"ld.global.v4.f32 {%f0, %f1}, [%rd1];":  "it names 2 registers",
		"ld.param.u64 %rd0, [k_param_1];":       "unknown parameter",
		".local .align 4 .b8 stack[16];":        "unknown directive",
	} {
		_, err := translate(kernelOf(line), "m", "")
		require.ErrorContains(t, err, "line 10: "+line+": "+why)
	}
	_, err = translate(kernelOf("{"), "m", "")
	require.ErrorContains(t, err, "has no end")
	_, err = translate(kernelOf(""), "m", "other")
	require.ErrorContains(t, err, "no kernel")
}
