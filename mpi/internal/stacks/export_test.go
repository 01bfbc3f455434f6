package stacks

// Inlined stands for a short function of package mpi, which has no frame of its own.
func Inlined() *Stack { return captured() }

// Repeats reports whether its caller is where it was when it filled s.
//
//go:noinline
func Repeats(s *Stack) bool {
	if *s == (Stack{}) {
		Capture(s)
		s.Trim()
	}
	return IsCurrent(s)
}

//go:noinline
func captured() *Stack {
	s := new(Stack)
	Capture(s)
	return s
}
