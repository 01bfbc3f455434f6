package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Sets of types.
const (
	signed   = "s16 s32 s64 "
	unsigned = "u16 u32 u64 "
	integers = signed + unsigned
	untyped  = "b16 b32 b64 "
	floats   = "f32 f64 "
	numbers  = integers + untyped + floats
)

func (t scalar) in(set string) bool { return slices.Contains(strings.Fields(set), string(t)) }

// A form is an instruction that computes one register from others.
type form struct {
	types string
	// signature has a letter for the result, and one for each source: t for the instruction's
	// type, w for one twice as wide, u for u32, and p for a predicate.
	signature string
	// In meaning, $1 is the first source, and so on. The functions are in ptx.h.
	meaning string
}

// forms has the instructions by their opcodes, without the type. A float's add, sub and mul
// are known only with .rn, since ptxas may fuse the others, which would change the bits.
// Nothing approximate is known, and nothing that flushes subnormal numbers to zero.
var forms = map[string]form{
	"mov":            {numbers + "pred", "tt", "$1"},
	"cvta.to.global": {"u64", "tt", "$1"},
	"selp":           {numbers, "tttp", "$3 ? $1 : $2"},

	"add":      {integers, "ttt", "u64($1) + u64($2)"},
	"sub":      {integers, "ttt", "u64($1) - u64($2)"},
	"mul.lo":   {integers, "ttt", "u64($1) * u64($2)"},
	"mul.hi":   {integers, "ttt", "high_product($1, $2)"},
	"mul.wide": {"s16 s32 u16 u32", "wtt", "u64($1) * u64($2)"},
	"mad.lo":   {integers, "tttt", "u64($1) * u64($2) + u64($3)"},
	"mad.wide": {"s16 s32 u16 u32", "wttw", "u64($1) * u64($2) + u64($3)"},
	"div":      {integers, "ttt", "$1 / divisor($2)"},
	"rem":      {integers, "ttt", "$1 % divisor($2)"},
	"neg":      {signed + floats, "tt", "negated($1)"},
	"abs":      {signed + floats, "tt", "magnitude($1)"},
	"min":      {integers + floats, "ttt", "lesser($1, $2)"},
	"max":      {integers + floats, "ttt", "greater($1, $2)"},

	"add.rn":   {floats, "ttt", "$1 + $2"},
	"sub.rn":   {floats, "ttt", "$1 - $2"},
	"mul.rn":   {floats, "ttt", "$1 * $2"},
	"div.rn":   {floats, "ttt", "$1 / $2"},
	"rcp.rn":   {floats, "tt", "1 / $1"},
	"sqrt.rn":  {floats, "tt", "std::sqrt($1)"},
	"fma.rn":   {floats, "tttt", "std::fma($1, $2, $3)"},
	"copysign": {floats, "ttt", "std::copysign($2, $1)"},

	"and":  {untyped + "pred", "ttt", "$1 & $2"},
	"or":   {untyped + "pred", "ttt", "$1 | $2"},
	"xor":  {untyped + "pred", "ttt", "$1 ^ $2"},
	"not":  {untyped + "pred", "tt", "inverted($1)"},
	"shl":  {untyped, "ttu", "shifted_left($1, $2)"},
	"shr":  {untyped + integers, "ttu", "shifted_right($1, $2)"},
	"popc": {"b32 b64", "ut", "__builtin_popcountll($1)"},
	"clz":  {"b32 b64", "ut", "leading_zeros($1)"},
	"brev": {"b32 b64", "tt", "reversed_bits($1)"},
	"bfe":  {"s32 s64 u32 u64", "ttuu", "extracted_field($1, $2, $3)"},
	"bfi":  {"b32 b64", "tttuu", "with_field($1, $2, $3, $4)"},

	// A comparison with a NaN is false, unless its name ends in u.
	"setp.eq":  {numbers, "ptt", "$1 == $2"},
	"setp.ne":  {numbers, "ptt", "$1 < $2 || $1 > $2"},
	"setp.lt":  {integers + floats, "ptt", "$1 < $2"},
	"setp.le":  {integers + floats, "ptt", "$1 <= $2"},
	"setp.gt":  {integers + floats, "ptt", "$1 > $2"},
	"setp.ge":  {integers + floats, "ptt", "$1 >= $2"},
	"setp.lo":  {unsigned, "ptt", "$1 < $2"},
	"setp.ls":  {unsigned, "ptt", "$1 <= $2"},
	"setp.hi":  {unsigned, "ptt", "$1 > $2"},
	"setp.hs":  {unsigned, "ptt", "$1 >= $2"},
	"setp.equ": {floats, "ptt", "!($1 < $2 || $1 > $2)"},
	"setp.neu": {floats, "ptt", "$1 != $2"},
	"setp.ltu": {floats, "ptt", "!($1 >= $2)"},
	"setp.leu": {floats, "ptt", "!($1 > $2)"},
	"setp.gtu": {floats, "ptt", "!($1 <= $2)"},
	"setp.geu": {floats, "ptt", "!($1 < $2)"},
	"setp.num": {floats, "ptt", "!std::isunordered($1, $2)"},
	"setp.nan": {floats, "ptt", "std::isunordered($1, $2)"},

	"vote.sync.ballot": {"b32", "tpu", "ballot($1, $2)"},
	"vote.sync.any":    {"pred", "ppu", "ballot($1, $2) != 0"},
	"vote.sync.all":    {"pred", "ppu", "ballot(!$1, $2) == 0"},
}

var (
	accessOpcode     = regexp.MustCompile(`^(ld|st)\.(global|shared)(\.nc)?(?:\.v([24]))?$`)
	atomicOpcode     = regexp.MustCompile(`^atom\.(global|shared)\.(\w+)$`)
	shuffleOpcode    = regexp.MustCompile(`^shfl\.sync\.(up|down|bfly|idx)$`)
	conversionOpcode = regexp.MustCompile(`^cvt(?:\.(rn|r[nzmp]i))?\.([suf]\d+)$`)
)

// translate returns the C++ for the instruction.
func (s *statement) translate(opcode string) string {
	switch {
	case opcode == "ret" && s.has(0):
		return "return;"
	case (opcode == "bra" || opcode == "bra.uni") && s.has(1):
		return "goto " + strings.TrimPrefix(s.operands[0], "$") + ";"
	case opcode == "bar.sync" && slices.Equal(s.operands, []string{"0"}):
		return "sync_block();"
	case opcode == "bar.warp.sync" && s.has(1):
		return "sync_warp(" + s.value(s.operands[0], "u32") + ");"
	}
	dot := strings.LastIndexByte(opcode, '.')
	name, t := opcode[:max(dot, 0)], scalar(opcode[dot+1:])
	isVector := func(operand string) bool { return operand[0] == '{' }

	if name == "mov" && t.in("b32 b64") && slices.ContainsFunc(s.operands, isVector) && s.has(2) {
		return s.moveHalves(t)
	}
	if f, ok := forms[name]; ok && t.in(f.types) && s.has(len(f.signature)) {
		return s.compute(f, t)
	}
	if name == "ld.param" && t.in(numbers) && s.has(2) {
		return s.loadParameter(t)
	}
	if found := accessOpcode.FindStringSubmatch(name); found != nil && t.in(numbers+"s8 u8 b8") && s.has(2) {
		return s.access(found[1] == "st", found[2], found[3] != "", max(number(found[4]), 1), t)
	}
	if found := atomicOpcode.FindStringSubmatch(name); found != nil && t.in(atomics[found[2]].types) && s.has(3) {
		return s.atomic(found[1], atomics[found[2]], t)
	}
	if found := shuffleOpcode.FindStringSubmatch(name); found != nil && t == "b32" && s.has(5) {
		return s.shuffle(found[1])
	}
	if found := conversionOpcode.FindStringSubmatch(name); found != nil && s.has(2) {
		return s.convert(found[1], scalar(found[2]), t)
	}
	return s.refuse("unknown instruction")
}

func (s *statement) compute(f form, t scalar) string {
	types := map[byte]scalar{'t': t, 'w': t.resized(2 * t.bytes()), 'u': "u32", 'p': pred}
	meaning := f.meaning
	for i := 1; i < len(f.signature); i++ {
		meaning = strings.ReplaceAll(meaning, fmt.Sprintf("$%d", i), s.value(s.operands[i], types[f.signature[i]]))
	}
	return s.assign(s.operands[0], types[f.signature[0]], meaning)
}

// moveHalves splits a register into two, or joins two into one. The low half comes first.
func (s *statement) moveHalves(t scalar) string {
	half := t.resized(t.bytes() / 2)
	to, from := elements(s.operands[0]), elements(s.operands[1])
	switch {
	case len(to) == 2 && len(from) == 1:
		whole := s.value(from[0], t)
		return s.assign(to[0], half, whole) + s.assign(to[1], half, fmt.Sprintf("%s >> %d", whole, 8*half.bytes()))
	case len(to) == 1 && len(from) == 2:
		return s.assign(to[0], t, fmt.Sprintf("%s | u64(%s) << %d", s.value(from[0], half), s.value(from[1], half), 8*half.bytes()))
	}
	return s.refuse("only two halves can be split or joined")
}

func (s *statement) shuffle(mode string) string {
	result, inRange, wanted := strings.Cut(s.operands[0], "|")
	var sources []string
	for _, operand := range s.operands[1:] {
		sources = append(sources, s.value(operand, "u32"))
	}
	code := s.assign(result, "u32", "s.value")
	if wanted {
		code += s.assign(inRange, pred, "s.in_range")
	}
	return fmt.Sprintf("{ const Shuffled s = shuffle(Shuffle::%s, %s); %s }", mode, strings.Join(sources, ", "), code)
}

var roundings = map[string]string{"rni": "std::nearbyint", "rzi": "std::trunc", "rmi": "std::floor", "rpi": "std::ceil"}

func (s *statement) convert(rounding string, to, from scalar) string {
	const known = integers + floats + "s8 u8"
	value := s.value(s.operands[1], from)
	round, toWhole := roundings[rounding]
	inexact := to.isFloat() && (!from.isFloat() || to.bytes() < from.bytes())
	switch {
	case !to.in(known) || !from.in(known):
	case toWhole && from.isFloat() && to == from:
		return s.assign(s.operands[0], to, fmt.Sprintf("%s(%s)", round, value))
	case toWhole && from.isFloat() && to.in("s32 u32 s64 u64"):
		return s.assign(s.operands[0], to, fmt.Sprintf("saturated<%s>(%s(%s))", to, round, value))
	case rounding == "rn" && inexact, rounding == "" && !inexact && from.isFloat() == to.isFloat():
		return s.assign(s.operands[0], to, value)
	}
	return s.refuse("unknown conversion")
}
