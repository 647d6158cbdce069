import { onEmbeddedBroker } from '../support/site.js';
import { mandatoryScenarios } from './mandatory-scenarios.js';

onEmbeddedBroker(mandatoryScenarios);
