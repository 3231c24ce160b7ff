import { range } from '../support/app.js';
import { describeModel } from './suite.js';

describeModel('sqlite', range(24, 1));
