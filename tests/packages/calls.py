"""Three typical calls into each of fourteen public packages, written as their users would write them.

They were chosen from the packages' documentation before any was tried. Keep one that fails as it is.
"""

import astropy.units as u
import colour
import fluids
import librosa
import numpy as np
import numpy_financial as npf
import pvlib
import pymap3d
import quantecon
import statsmodels.api as sm
import tmm
import transforms3d
from astropy.cosmology import FlatLambdaCDM
from astropy.modeling import models
from filterpy import kalman
from pymap3d.vincenty import vdist
from skimage import color, metrics, transform
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

POINTS = {}


def at(*point):
    """Register a scalar function of one array, and where to differentiate it. Its name starts with its package's."""

    def register(f):
        POINTS[f] = np.array(point, dtype=float)
        return f

    return register


def mixed(values):
    """One number, in which each element has a weight of its own."""
    values = np.ravel(values)
    return np.sum(values * (1.5 + np.cos(np.arange(values.size))))


_rng = np.random.default_rng(0)
FEATURES = _rng.normal(size=(30, 3))
TARGETS = FEATURES @ [1.0, -0.5, 0.3] + 0.5 * _rng.normal(size=30)
LABELS = (TARGETS > 0).astype(int)
COUNTS = _rng.poisson(np.exp(0.5 * TARGETS))
TRACK = np.arange(20) + 0.5 * _rng.normal(size=20)
PHOTO = _rng.uniform(0.1, 0.9, size=(12, 12, 3))
SOUND = np.sin(0.2 * np.arange(1024)) + 0.3 * _rng.normal(size=1024)
ZENITH, AZIMUTH = np.linspace(25, 75, 8), np.linspace(100, 250, 8)
SUNLIGHT = np.linspace(300, 1000, 8)


@at(2.0, 0.3, 0.8, 1.5)
def astropy_line_profiles(x):
    model = models.Gaussian1D(amplitude=x[0], mean=x[1], stddev=x[2]) + models.Lorentz1D(x[3], x_0=1.0, fwhm=0.5)
    return mixed(model(np.linspace(-3, 3, 25)))


@at(5800.0)
def astropy_black_body(x):
    return mixed(models.BlackBody(temperature=x[0] * u.K)(np.linspace(400, 900, 6) * u.nm).value)


@at(70.0, 0.3)
def astropy_hubble_parameter(x):
    return mixed(FlatLambdaCDM(H0=x[0], Om0=x[1]).H(np.array([0.1, 0.5, 1.0, 2.0])).value)


@at(0.7, 0.3, 0.2)
def colour_difference(x):
    return colour.delta_E(colour.XYZ_to_Lab(colour.sRGB_to_XYZ(x)), np.array([50.0, 30.0, 20.0]), method="CIE 2000")


@at(19.01, 20.0, 21.78)
def colour_appearance(x):
    seen = colour.XYZ_to_CIECAM02(x * [1.3, 1.0, 0.7], np.array([95.05, 100.0, 108.88]), L_A=318.31, Y_b=20.0)
    return seen.J + 2 * seen.C + 0.1 * seen.h


@at(*np.linspace(0.1, 0.8, 16))
def colour_of_a_spectrum(x):
    return mixed(colour.sd_to_XYZ(x, method="Integration", shape=colour.SpectralShape(400, 700, 20)))


@at(0.3, 0.05)
def filterpy_kalman_likelihood(x):
    tracker = kalman.KalmanFilter(dim_x=2, dim_z=1)
    tracker.F, tracker.H = np.array([[1.0, 1.0], [0.0, 1.0]]), np.array([[1.0, 0.0]])
    tracker.R *= x[0]
    tracker.Q *= x[1]
    total = 0.0
    for z in TRACK:
        tracker.predict()
        tracker.update(z)
        total += tracker.log_likelihood
    return total


@at(0.3, 0.05)
def filterpy_smoother(x):
    tracker = kalman.KalmanFilter(dim_x=2, dim_z=1)
    tracker.F, tracker.H = np.array([[1.0, 1.0], [0.0, 1.0]]), np.array([[1.0, 0.0]])
    tracker.R, tracker.Q = x[0] * np.eye(1), x[1] * np.eye(2)
    means, covariances, _, _ = tracker.batch_filter(TRACK)
    return mixed(tracker.rts_smoother(means, covariances)[0])


@at(0.3, 0.05, 4.0)
def filterpy_unscented(x):
    tracker = kalman.UnscentedKalmanFilter(
        dim_x=2,
        dim_z=1,
        dt=1.0,
        fx=lambda state, dt: np.array([state[0] + dt * state[1], state[1]]),
        hx=lambda state: np.array([np.hypot(state[0], x[2])]),
        points=kalman.MerweScaledSigmaPoints(2, alpha=0.5, beta=2.0, kappa=1.0),
    )
    tracker.x = np.array([3.0, 1.0])
    tracker.R, tracker.Q = x[0] * np.eye(1), x[1] * np.eye(2)
    for z in TRACK[5:13]:
        tracker.predict()
        tracker.update(z)
    return mixed(tracker.x)


@at(0.05, 2.5, 1e-4)
def fluids_pipe_loss(x):
    diameter, speed, roughness = x
    friction = fluids.friction_factor(fluids.Reynolds(V=speed, D=diameter, rho=998.0, mu=1e-3), roughness / diameter)
    loss = fluids.K_from_f(friction, L=30.0, D=diameter) + fluids.entrance_sharp()
    return fluids.dP_from_K(loss, rho=998.0, V=speed)


@at(5000.0)
def fluids_atmosphere(x):
    air = fluids.ATMOSPHERE_1976(x[0])
    return air.rho * air.v_sonic


@at(0.6, 0.1, 0.05)
def fluids_two_phase_drop(x):
    return fluids.two_phase_dP(m=x[0], x=x[1], D=x[2], rhol=915.0, rhog=2.67, mul=180e-6, mug=14e-6, sigma=0.0487)


@at(*SOUND)
def librosa_spectrogram(x):
    return mixed(np.abs(librosa.stft(x, n_fft=256)))


@at(*SOUND)
def librosa_mfcc(x):
    return mixed(librosa.feature.mfcc(y=x, sr=8000, n_mfcc=8, n_fft=256, hop_length=128, n_mels=20))


@at(*SOUND)
def librosa_spectral_centroid(x):
    return mixed(librosa.feature.spectral_centroid(y=x, sr=8000, n_fft=256, hop_length=128))


@at(0.08, -100.0, 40.0, 50.0, 60.0)
def npf_present_value(x):
    return npf.npv(x[0], x[1:])


@at(0.075, 200000.0)
def npf_mortgage_interest(x):
    return np.sum(npf.ipmt(x[0] / 12, np.arange(1, 13), 15 * 12, x[1]))


@at(-100.0, 39.0, 59.0, 55.0, 20.0)
def npf_internal_rate(x):
    return npf.irr(x)


@at(30.0, 170.0)
def pvlib_plane_of_array(x):
    ghi = SUNLIGHT * np.cos(np.radians(ZENITH)) + 100
    light = pvlib.irradiance.get_total_irradiance(
        x[0], x[1], ZENITH, AZIMUTH, SUNLIGHT, ghi, np.full(8, 100.0), dni_extra=1367.0, model="perez"
    )
    return np.sum(light["poa_global"])


@at(300.0, -0.004, -3.47, -0.0594)
def pvlib_power(x):
    cell = pvlib.temperature.sapm_cell(SUNLIGHT, temp_air=25.0, wind_speed=2.0, a=x[2], b=x[3], deltaT=3)
    return np.sum(pvlib.inverter.pvwatts(pvlib.pvsystem.pvwatts_dc(SUNLIGHT, cell, x[0], x[1]), pdc0=250.0))


@at(5.1, 8e-10, 1.06, 380.0, 2.6)
def pvlib_diode_current(x):
    return mixed(pvlib.pvsystem.i_from_v(np.linspace(0, 55, 12), *x))


@at(42.01, -82.02, 1200.0)
def pymap3d_look_angles(x):
    azimuth, elevation, distance = pymap3d.geodetic2aer(x[0], x[1], x[2], 42.0, -82.0, 200.0)
    return azimuth + 10 * elevation + 0.1 * distance


@at(660675.0, -4700948.0, 4245738.0)
def pymap3d_geodetic(x):
    latitude, longitude, height = pymap3d.ecef2geodetic(*x)
    return latitude + 2 * longitude + 1e-5 * height


@at(40.0, -74.0, 51.5, -0.1)
def pymap3d_distance(x):
    return vdist(*x)[0]


@at(0.8, 0.5)
def quantecon_tauchen(x):
    chain = quantecon.markov.tauchen(7, x[0], x[1])
    return mixed(chain.P @ np.exp(chain.state_values))


@at(1.05, 0.95, 2.0)
def quantecon_linear_quadratic(x):
    A, B = np.array([[x[0], -1.0], [0.0, 1.0]]), np.array([[-1.0], [0.0]])
    problem = quantecon.LQ(x[2], np.diag([0.1, 0.0]), A, B, beta=x[1], T=10, Rf=np.diag([5.0, 0.0]))
    for _ in range(10):
        problem.update_values()
    return mixed(problem.P) + mixed(problem.F)


@at(*np.exp(TARGETS[:12]))
def quantecon_gini(x):
    return quantecon.gini_coefficient(x)


@at(*PHOTO[:3, :3])
def skimage_lab_distance(x):
    return np.sum(color.deltaE_cie76(color.rgb2lab(x), color.rgb2lab(PHOTO[3:6, :3])))


@at(*PHOTO[..., 0])
def skimage_structural_similarity(x):
    return metrics.structural_similarity(x, PHOTO.mean(axis=-1), data_range=1.0)


@at(1.2, 0.3, 2.0, -1.0)
def skimage_registration(x):
    move = transform.SimilarityTransform(scale=x[0], rotation=x[1], translation=x[2:])
    return np.sum(move.residuals(FEATURES[:, :2], FEATURES[:, 1:]) ** 2)


@at(0.5, -0.2, 0.1)
def sklearn_log_loss(x):
    return log_loss(LABELS, 1 / (1 + np.exp(-FEATURES @ x)))


@at(2.0)
def sklearn_ridge_penalty(x):
    model = Ridge(alpha=x[0]).fit(FEATURES[:20], TARGETS[:20])
    return np.mean((model.predict(FEATURES[20:]) - TARGETS[20:]) ** 2)


PROCESS = GaussianProcessRegressor(kernels.RBF(1.5), alpha=0.1, optimizer=None).fit(FEATURES, TARGETS)


@at(0.3, -0.4, 0.8)
def sklearn_upper_confidence_bound(x):
    mean, deviation = PROCESS.predict(x.reshape(1, -1), return_std=True)
    return mean[0] + 2 * deviation[0]


@at(0.5, -0.2, 0.1)
def statsmodels_logit_likelihood(x):
    return sm.Logit(LABELS, FEATURES).loglike(x)


@at(0.5, -0.2, 0.1)
def statsmodels_glm_likelihood(x):
    return sm.GLM(COUNTS, FEATURES, family=sm.families.Poisson()).loglike(x)


@at(*TARGETS)
def statsmodels_least_squares(x):
    fit = sm.OLS(x, sm.add_constant(FEATURES)).fit()
    return mixed(fit.params) + mixed(fit.bse)


@at(100.0, 60.0)
def tmm_coating(x):
    return tmm.coh_tmm("s", [1, 1.38, 2.2 + 0.01j, 1.52], [np.inf, x[0], x[1], np.inf], 0.3, 550.0)["R"]


@at(1.46, 80.0)
def tmm_ellipsometry(x):
    angles = tmm.ellips([1, x[0], 3.87 + 0.02j], [np.inf, x[1], np.inf], np.radians(70), 633.0)
    return angles["psi"] + 0.5 * angles["Delta"]


@at(100.0, 1.38)
def tmm_incoherent_substrate(x):
    return tmm.inc_tmm("p", [1, x[1], 1.52, 1], [np.inf, x[0], 1e6, np.inf], ["i", "c", "i", "i"], 0.2, 550.0)["T"]


@at(0.3, -0.5, 1.1)
def transforms3d_euler_round_trip(x):
    return mixed(transforms3d.euler.mat2euler(transforms3d.euler.euler2mat(*x, "sxyz"), "rzyz"))


@at(1.0, 2.0, -0.5, 0.7)
def transforms3d_rotate_vector(x):
    turn = transforms3d.quaternions.axangle2quat(x[:3], x[3])
    return mixed(transforms3d.quaternions.rotate_vector([0.2, -1.0, 0.4], turn))


@at(0.3, -0.5, 1.1)
def transforms3d_matrix_to_quaternion(x):
    return mixed(transforms3d.quaternions.mat2quat(transforms3d.euler.euler2mat(*x)))
