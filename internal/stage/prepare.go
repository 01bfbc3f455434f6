package stage

// A Preparer is a device that is faster for knowing what jobs will come. It still runs any other job.
type Preparer interface {
	// Prepare follows the loading of layers and the opening of links. It returns what the
	// device has chosen for those layers that more than one kernel could serve.
	Prepare(Outlook) ([]Choice, error)
}

// A Choice is a kernel, or a shape of its launch, that a device has taken for some layers.
type Choice struct {
	Kernel string
	Layers int
	// Timed says that it was the fastest in a trial, and not only by estimate.
	Timed bool
}

// An Outlook describes the jobs that a stage will be given.
type Outlook struct {
	// These are as in [Job].
	First, End, DropFrom int
	// Rows is the most that a job is expected to have.
	Rows int
}
