package collectives

type network struct{}

func (*network) park()           {}
func (*network) unpark()         {}
func (*network) spin(*call) bool { return false }
func (*network) close() error    { return nil }
