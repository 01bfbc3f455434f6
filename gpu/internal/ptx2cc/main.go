// Command ptx2cc translates PTX into C++ for the stand-in driver, one statement for each
// instruction. It refuses any line, instruction, modifier or operand that it doesn't know.
//
// Usage:
//
//	ptx2cc [-kernel NAME] SYMBOL < module.ptx > module.cc
//
// The output includes gpu/standin/ptx.h, and defines the standin::Translation SYMBOL.
// To teach it an instruction, add a row to the table in instructions.go.
package main

import (
	"flag"
	"io"
	"log"
	"os"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("ptx2cc: ")
	only := flag.String("kernel", "", "translate only this kernel")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: ptx2cc [-kernel NAME] SYMBOL < module.ptx > module.cc")
	}
	ptx, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	source, err := translate(string(ptx), flag.Arg(0), *only)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := os.Stdout.WriteString(source); err != nil {
		log.Fatal(err)
	}
}
