from .analysis.comparison.compare import compare as compare
from .analysis.methods import Regression as Regression
from .analysis.report.paper import paper_table as paper_table
from .api import regress as regress
from .archive.loading import load as load
from .beliefs.belief import Belief as Belief
from .data.read import read_table as read_table
from .data.read import scan_table as scan_table
from .discrete.table import ProbabilityTable as ProbabilityTable
from .distributions.continuous.beta import Beta as Beta
from .distributions.continuous.cauchy import Cauchy as Cauchy
from .distributions.continuous.chi_squared import ChiSquared as ChiSquared
from .distributions.continuous.exponential import Exponential as Exponential
from .distributions.continuous.flat import Flat as Flat
from .distributions.continuous.gamma import Gamma as Gamma
from .distributions.continuous.half_cauchy import HalfCauchy as HalfCauchy
from .distributions.continuous.half_normal import HalfNormal as HalfNormal
from .distributions.continuous.inverse_gamma import InverseGamma as InverseGamma
from .distributions.continuous.laplace import Laplace as Laplace
from .distributions.continuous.log_logistic import LogLogistic as LogLogistic
from .distributions.continuous.log_normal import LogNormal as LogNormal
from .distributions.continuous.logistic import Logistic as Logistic
from .distributions.continuous.lomax import Lomax as Lomax
from .distributions.continuous.normal import Normal as Normal
from .distributions.continuous.student_t import StudentT as StudentT
from .distributions.continuous.uniform import Uniform as Uniform
from .distributions.continuous.weibull import Weibull as Weibull
from .distributions.core.base import Distribution as Distribution
from .distributions.counts.bernoulli import Bernoulli as Bernoulli
from .distributions.counts.beta_binomial import BetaBinomial as BetaBinomial
from .distributions.counts.binomial import Binomial as Binomial
from .distributions.counts.geometric import Geometric as Geometric
from .distributions.counts.negative_binomial import NegativeBinomial as NegativeBinomial
from .distributions.counts.poisson import Poisson as Poisson
from .distributions.derived.combined import Combined as Combined
from .distributions.derived.mixture import Mixture as Mixture
from .distributions.derived.tabulated import Tabulated as Tabulated
from .distributions.derived.transformed import Transformed as Transformed
from .distributions.derived.truncated import Truncated as Truncated
from .distributions.fitting.describe import Description as Description
from .distributions.fitting.describe import describe as describe
from .distributions.multivariate.categorical import Categorical as Categorical
from .distributions.multivariate.dirichlet import Dirichlet as Dirichlet
from .distributions.multivariate.dirichlet_multinomial import (
    DirichletMultinomial as DirichletMultinomial,
)
from .distributions.multivariate.inverse_wishart import InverseWishart as InverseWishart
from .distributions.multivariate.multinomial import Multinomial as Multinomial
from .distributions.multivariate.multivariate_normal import MultivariateNormal as MultivariateNormal
from .distributions.multivariate.multivariate_student_t import (
    MultivariateStudentT as MultivariateStudentT,
)
from .distributions.multivariate.normal_gamma import NormalGamma as NormalGamma
from .distributions.multivariate.normal_inverse_gamma import (
    NormalInverseGamma as NormalInverseGamma,
)
from .distributions.multivariate.normal_inverse_wishart import (
    NormalInverseWishart as NormalInverseWishart,
)
from .distributions.multivariate.normal_wishart import NormalWishart as NormalWishart
from .distributions.multivariate.wishart import Wishart as Wishart
from .errors import ArchiveError as ArchiveError
from .errors import CredoError as CredoError
from .errors import DataError as DataError
from .errors import FitError as FitError
from .errors import FormulaError as FormulaError
from .errors import LimitError as LimitError
from .errors import ParameterError as ParameterError
from .estimation.estimate import estimate as estimate
from .estimation.result import Estimate as Estimate
from .experiments.ab import ab as ab
from .experiments.ab_test import ABTest as ABTest
from .experiments.sequential import visitors_needed as visitors_needed
from .experiments.shrink import shrink as shrink
from .experiments.shrinkage import Shrinkage as Shrinkage
from .families.custom import Family as Family
from .imputation.impute import impute as impute
from .inference.results import hdi as hdi
from .lda.model import TopicModel as TopicModel
from .lda.selection import TopicChoice as TopicChoice
from .lda.selection import choose_k as choose_k
from .lda.topics import topics as topics
from .processes import covariances as covariances
from .processes.gaussian import GaussianProcess as GaussianProcess
from .processes.student import StudentTProcess as StudentTProcess
from .regression.penalised.shrinkage import Horseshoe as Horseshoe
from .regression.penalised.shrinkage import Ridge as Ridge
