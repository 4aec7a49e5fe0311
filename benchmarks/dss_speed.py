"""Time and memory of DSS, against mne-denoise: `python benchmarks/dss_speed.py`.

Each estimator fits, removes three components and returns a new Raw or Epochs. Memory is the peak
allocation of the call, including its result.
"""

import argparse
import time
import tracemalloc
import warnings

import mne
import numpy as np
from mne_denoise import dss as peer
from threadpoolctl import threadpool_limits

from cuvee.denoise import Band, Denoiser, TrialAverage

SFREQ = 250.0
REPEAT_COUNT = 3


def generate_problems(n_channels, n_trials):
    """Yield `n_trials` seconds of data as Raw and as Epochs, with our bias and the peer's."""
    rng = np.random.default_rng(0)
    sources = rng.standard_normal((n_channels, n_trials, int(SFREQ)))
    sources[:3] += np.sin(2 * np.pi * np.outer([9, 10, 11], np.arange(SFREQ) / SFREQ))[:, None]
    data = 1e-6 * np.tensordot(rng.standard_normal((n_channels, n_channels)), sources, 1)
    info = mne.create_info(n_channels, SFREQ, "eeg")
    raw = mne.io.RawArray(data.reshape(n_channels, -1), info)
    yield "Raw, band", raw, Band(8, 12), peer.BandpassBias((8, 12), SFREQ)
    epochs = mne.EpochsArray(data.transpose(1, 0, 2).copy(), info)
    yield "Epochs, trial average", epochs, TrialAverage(), peer.AverageBias()


def measure_estimator(estimator, data):
    """Return the minimum duration in seconds, the peak memory in MB, and the removed signal."""
    durations = []
    for _ in range(REPEAT_COUNT):
        start = time.perf_counter()
        estimator.fit(data).transform(data)
        durations.append(time.perf_counter() - start)
    tracemalloc.start()
    result = estimator.fit(data).transform(data)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(durations), peak_bytes / 1e6, (data.get_data() - result.get_data()).ravel()


def compare_estimators(n_channels, n_trials):
    for name, data, bias, peer_bias in generate_problems(n_channels, n_trials):
        duration, memory, removed = measure_estimator(Denoiser(bias, 3, "remove"), data)
        peer_dss = peer.DSS(peer_bias, n_components=3, n_select=3, component_action="subtract")
        peer_duration, peer_memory, peer_removed = measure_estimator(peer_dss, data)
        correlation = np.corrcoef(removed, peer_removed)[0, 1]
        print(
            f"| {n_channels} | {name} | {duration:.3f} | {peer_duration:.3f} "
            f"| {peer_duration / duration:.1f} | {memory:.0f} | {peer_memory:.0f} "
            f"| {memory / peer_memory:.2f} | {correlation:.4f} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="smoke test at the smallest size")
    args = parser.parse_args()
    channel_counts, n_trials = ([16], 20) if args.tiny else ([64, 306], 300)
    mne.set_log_level("error")
    warnings.simplefilter("ignore")
    print("| Channels | Data | Time, s | Peer | Speed-up | Memory, MB | Peer | Ratio | Agreement |")
    print("|---" * 9 + "|")
    with threadpool_limits(1):
        for n_channels in channel_counts:
            compare_estimators(n_channels, n_trials)


if __name__ == "__main__":
    main()
