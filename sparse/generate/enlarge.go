package generate

import (
	"context"
	"math"
	"math/cmplx"
	"runtime"
	"slices"
	"sync/atomic"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/millrace-hpc/millrace/internal/kernel/parallel"
)

// The challenge lays its n images side by side, and enlarges that strip from
// 28 × 28n to size × size·n by zero-padding its Fourier transform, with each
// Nyquist bin kept whole on the negative side. Neuron x·size + y, for the
// pixel x across and y down, is on if its magnitude is at least half of the
// greatest.
//
// At 65536 neurons the enlarged strip would take 63 GB, so it is never held.
// The transform is separable, and column x of every image is an inverse
// transform of length n of the strip's spectrum, shifted and aliased. Those
// columns are then enlarged from 28 pixels to size by a small matrix.
//
// Splitting a Nyquist bin evenly between both signs gives a real result, so two
// rows can share one complex transform. Keeping the bin whole adds only an
// imaginary sine, whose amplitude is the signal's alternating mean.

// A column is one column of an image, from top to bottom.
type column = [side]float64

// A strip is images side by side, ready to be enlarged.
type strip struct {
	images, size int
	// spectra[p] is the transform of row 2p + i·row 2p+1, over the rows' length.
	// spectra[p][k][b] is its bin k + (b - 14)·n, so bins that alias lie together.
	spectra [side / 2][][side]complex128
	// nyquist is each row's alternating mean.
	nyquist column
	// Pixel y of an enlarged column c is kernel[y]·c + i·sine[y]·alternatingMean(c).
	kernel []column
	sine   []float64
}

// threshold sets the bit of each neuron that is on, in stride words an image.
func threshold(ctx context.Context, words []uint64, stride int, pixels []byte, size int) error {
	s, err := newStrip(ctx, pixels, size)
	if err != nil {
		return err
	}

	// The first pass finds the peak, and the second compares with it. Both deal
	// in squared magnitudes.
	peaks := make([]float64, size)
	err = s.eachColumn(ctx, func(x int, columns []column) {
		peak := math.SmallestNonzeroFloat64
		s.brightPixels(x, columns, &peak, func(_, _ int, power float64) { peak = power })
		peaks[x] = peak
	})
	if err != nil {
		return err
	}
	floor := max(slices.Max(peaks)/4, math.SmallestNonzeroFloat64)
	return s.eachColumn(ctx, func(x int, columns []column) {
		s.brightPixels(x, columns, &floor, func(image, y int, _ float64) {
			neuron := x*size + y
			atomic.OrUint64(&words[image*stride+neuron/64], 1<<(neuron%64))
		})
	})
}

func newStrip(ctx context.Context, pixels []byte, size int) (*strip, error) {
	s := &strip{images: len(pixels) / (side * side), size: size, kernel: make([]column, size), sine: make([]float64, size)}
	for y := range size {
		at := side * float64(y) / float64(size)
		s.sine[y] = -math.Sin(math.Pi * at)
		for r := range side {
			for k := -side / 2; k < side/2; k++ {
				s.kernel[y][r] += math.Cos(2*math.Pi*float64(k)*(at-float64(r))/side) / side
			}
		}
	}

	length := side * s.images
	return s, share(ctx, len(s.spectra), func() func(int) {
		fft, rows := fourier.NewCmplxFFT(length), make([]complex128, length)
		return func(p int) {
			for t := range rows {
				at := t/side*side*side + 2*p*side + t%side
				rows[t] = complex(float64(pixels[at])/float64(length), float64(pixels[at+side])/float64(length))
			}
			s.spectra[p] = make([][side]complex128, s.images)
			for k, bin := range fft.Coefficients(rows, rows) {
				s.spectra[p][k%s.images][(k/s.images+side/2)%side] = bin
			}
			s.nyquist[2*p], s.nyquist[2*p+1] = real(rows[length/2]), imag(rows[length/2])
		}
	})
}

// eachColumn calls visit, in parallel, with the real part of column x of each
// image once it is widened but not yet heightened.
func (s *strip) eachColumn(ctx context.Context, visit func(x int, columns []column)) error {
	n := s.images
	return share(ctx, s.size, func() func(int) {
		fft, columns := fourier.NewCmplxFFT(n), make([]column, n)
		shift, aliased := make([]complex128, n), make([]complex128, n)
		return func(x int) {
			angle := 2 * math.Pi * float64(x) / float64(s.size)
			for k := range shift {
				shift[k] = cmplx.Rect(1, angle*float64(k)/float64(n))
			}
			var turns [side]complex128
			for b := range turns {
				turns[b] = cmplx.Rect(1, angle*float64(b-side/2))
			}
			for p, spectrum := range s.spectra {
				for k := range spectrum {
					// Bands b and -b have conjugate turns, which halves the products.
					bins := &spectrum[k]
					sum := turns[0]*bins[0] + bins[side/2]
					for b := side/2 + 1; b < side; b++ {
						even, odd, cos, sin := bins[b]+bins[side-b], bins[b]-bins[side-b], real(turns[b]), imag(turns[b])
						sum += complex(cos*real(even)-sin*imag(odd), cos*imag(even)+sin*real(odd))
					}
					aliased[k] = sum * shift[k]
				}
				// Move half of the Nyquist bin to the positive side.
				aliased[0] += spectrum[0][0] * complex(0, math.Sin(angle*side/2))
				for image, pair := range fft.Sequence(aliased, aliased) {
					columns[image][2*p], columns[image][2*p+1] = real(pair), imag(pair)
				}
			}
			visit(x, columns)
		}
	})
}

// brightPixels heightens column x of each image, and calls visit for each pixel
// whose squared magnitude is at least *floor, which visit may raise.
func (s *strip) brightPixels(x int, columns []column, floor *float64, visit func(image, y int, power float64)) {
	// The imaginary part of the column is the same in every image.
	var imaginary column
	for r := range side {
		imaginary[r] = s.sine[x] * s.nyquist[r]
	}
	common := make([]complex128, s.size)
	for y := range common {
		common[y] = complex(-s.sine[y]*alternatingMean(&imaginary), dot(&s.kernel[y], &imaginary))
	}
	commonEnergy := dot(&imaginary, &imaginary)

	for image := range columns {
		c := &columns[image]
		if dot(c, c)+commonEnergy < *floor {
			continue // no pixel has more energy than its column
		}
		nyquist := alternatingMean(c)
		for y := range common {
			re, im := dot(&s.kernel[y], c)+real(common[y]), s.sine[y]*nyquist+imag(common[y])
			if power := re*re + im*im; power >= *floor {
				visit(image, y, power)
			}
		}
	}
}

func dot(a, b *column) float64 {
	var s0, s1, s2, s3 float64
	for r := 0; r <= side-4; r += 4 {
		s0, s1, s2, s3 = s0+a[r]*b[r], s1+a[r+1]*b[r+1], s2+a[r+2]*b[r+2], s3+a[r+3]*b[r+3]
	}
	return s0 + s1 + s2 + s3
}

func alternatingMean(c *column) float64 {
	sum := 0.0
	for r := 0; r < side; r += 2 {
		sum += c[r] - c[r+1]
	}
	return sum / side
}

// share divides tasks 0 to n-1 among workers, each made by newWorker with
// buffers of its own.
func share(ctx context.Context, n int, newWorker func() func(task int)) error {
	const maxWorkers = 8 // each holds over 100 MB, and memory bandwidth is the limit
	var next atomic.Int64
	return parallel.For(min(n, runtime.GOMAXPROCS(0), maxWorkers), func(int) error {
		work := newWorker()
		for task := int(next.Add(1)) - 1; task < n && ctx.Err() == nil; task = int(next.Add(1)) - 1 {
			work(task)
		}
		return context.Cause(ctx)
	})
}
