package stage

// A Preparer is a device that is faster for knowing what jobs will come. It still runs any other job.
type Preparer interface {
	// Prepare follows the loading of layers and the opening of links.
	Prepare(Outlook) error
}

// An Outlook describes the jobs that a stage will be given.
type Outlook struct {
	// These are as in [Job].
	First, End, DropFrom int
	// Rows is the most that a job is expected to have.
	Rows int
}
